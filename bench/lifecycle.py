"""Times a large erasure beside another tenant's requests, and a large artifact. Prints a table of docs/performance.md.

With CHECKPOST_DATABASE_URL and CHECKPOST_KEY_DATABASE_URL naming two empty databases, it uses PostgreSQL, and psql.
"""

import http.client
import json
import os
import re
import shutil
import socket
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
RUNNER, SERVER = ROOT / "target/release/checkpost", ROOT / "target/release/checkpost-server"
RUNS, ARTIFACTS = 100_000, 10_000
POSTGRES = os.environ.get("CHECKPOST_DATABASE_URL")
CONFIGURATION = """[[check]]
id = "lint"
run = "seq 20 | sed 's/.*/a.py:&:1: warning: line & is too long/'"
format = "lines"
artifacts = ["artifact"]
"""


class Deployment:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        kept = ("PATH", "CHECKPOST_DATABASE_URL", "CHECKPOST_KEY_DATABASE_URL")
        self.environment = {name: os.environ[name] for name in kept if name in os.environ}
        self.environment |= {"CHECKPOST_DATA_DIR": f"{folder}/data", "CHECKPOST_IDENTITY_DIR": f"{folder}/identity"}
        # Nothing calls GitHub here, and nothing could.
        self.github = socket.create_server(("127.0.0.1", 0))
        log, github = self.folder / "log", f"http://127.0.0.1:{self.github.getsockname()[1]}"
        with log.open("w") as file:
            command = [str(SERVER), "serve", "--listen", "127.0.0.1:0", "--github-url", github]
            self.server = subprocess.Popen(command, env=self.environment, stdout=file, stderr=file)
        while not (found := re.search(r"Listening on http://(\S+),", log.read_text())):
            if self.server.poll() is not None:
                raise RuntimeError(log.read_text())
            time.sleep(0.02)
        self.address = found[1]

    def stop(self) -> None:
        self.server.terminate()
        self.server.wait()

    def peak_megabytes(self) -> float:
        return int(Path(f"/proc/{self.server.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6

    def run(self, *command: str | Path) -> str:
        done = subprocess.run(command, env=self.environment, cwd=self.folder / "code", capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout

    def admin(self, *arguments: str) -> Any:
        return json.loads(self.run(SERVER, *arguments, "--json"))

    def sql(self, statement: str) -> list[list[str]]:
        """The column names, and then the rows."""
        if POSTGRES:
            return [line.split(",") for line in self.run("psql", POSTGRES, "--csv", "-c", statement).splitlines()]
        with closing(sqlite3.connect(self.folder / "data/checkpost.db", timeout=60, isolation_level=None)) as database:
            cursor = database.execute(statement)
            return [[column[0] for column in cursor.description or []], *map(list, cursor)]

    def upload(self, artifact_megabytes: int) -> float:
        """Returns the runner's peak memory."""
        with (self.folder / "code/artifact").open("wb") as file:
            file.write(b"\0")
            file.writelines(os.urandom(1 << 20) for _ in range(artifact_megabytes))
        peak = self.folder / "peak"
        self.run("time", "--format=%M", "--output", peak, RUNNER, "check", "--upload", "--repository", "acme/shop")
        return int(peak.read_text()) * 1024 / 1e6


def enroll(deployment: Deployment) -> None:
    shutil.rmtree(deployment.folder / "identity", ignore_errors=True)
    deployment.admin("repo", "add", "acme/shop")
    deployment.admin("runner", "invite", "bench", "--token-file", "../token")
    deployment.run(RUNNER, "enroll", "--server", f"http://{deployment.address}", "--token-file", "../token")
    (deployment.folder / "token").unlink(missing_ok=True)


def set_up(deployment: Deployment) -> None:
    (deployment.folder / "code/checkpost.toml").write_text(CONFIGURATION)
    deployment.run("git", "init", "--quiet")
    deployment.run("git", "add", ".")
    deployment.run("git", "-c", "user.name=Bench", "-c", "user.email=bench@example.com", "commit", "--message=Start")
    enroll(deployment)
    deployment.admin("tenant", "add", "other")
    deployment.admin("repo", "add", "other/site", "--tenant", "other")


def multiply(deployment: Deployment) -> None:
    """Copies one real run, with its 20 findings, attempt, transitions and audit events, and its artifact."""
    deployment.upload(0)
    deployment.admin("sweep")
    [_, [locator]] = deployment.sql("SELECT locator FROM artifacts")
    for table, copies, renamed, which in [
        ("runs", RUNS, {"id", "target_digest"}, "TRUE"),
        ("attempts", RUNS, {"id", "run_id", "request_id"}, "TRUE"),
        ("transitions", RUNS, {"run_id"}, "TRUE"),
        ("run_content", RUNS, {"run_id"}, "TRUE"),
        ("artifacts", ARTIFACTS, {"id", "run_id", "locator", "content_digest"}, "TRUE"),
        ("audit_events", RUNS, {"subject"}, "kind LIKE 'run.%'"),
    ]:
        columns = [it for it in deployment.sql(f"SELECT * FROM {table} LIMIT 0")[0] if it != "checkpoint"]
        columns = [it for it in columns if it != "id" or it in renamed]
        values = [f"{it} || n" if it in renamed else it for it in columns]
        deployment.sql(
            "WITH RECURSIVE copies(n) AS"
            f" (SELECT 100001 UNION ALL SELECT n + 1 FROM copies WHERE n < {99_999 + copies})"
            f" INSERT INTO {table} ({', '.join(columns)}) SELECT {', '.join(values)} FROM copies, {table} WHERE {which}"
        )
    original = deployment.folder / "data/objects" / locator
    for number in range(100_001, 100_000 + ARTIFACTS):
        shutil.copytree(original, f"{original}{number}")
    deployment.admin("sweep")
    if POSTGRES:
        deployment.sql("VACUUM ANALYZE")
    os.sync()


def p99_ms(deployment: Deployment, token: str, is_over: Callable[[], bool]) -> float:
    """Of the other tenant queueing a run, which is a synchronous commit, every 5 ms."""
    connection, times = http.client.HTTPConnection(deployment.address), []
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    while not is_over():
        body, start = json.dumps({"repository": "other/site", "commit": os.urandom(20).hex()}), time.perf_counter()
        connection.request("POST", "/api/v1/runs", body.encode(), headers)
        response = connection.getresponse()
        text = response.read()
        times.append(time.perf_counter() - start)
        if response.status >= 300:
            raise RuntimeError(text)
        time.sleep(0.005)
    return statistics.quantiles(times, n=100)[98] * 1000


def erasure(deployment: Deployment) -> None:
    multiply(deployment)
    token = deployment.admin("token", "create", "--write", "--tenant", "other")["token"]
    deployment.admin("retention", "set", "erasure", "0", "--yes")
    end = time.monotonic() + 15
    idle = p99_ms(deployment, token, lambda: time.monotonic() > end)
    start = time.perf_counter()
    deployment.admin("erase", "--yes", "--no-export")
    busy = p99_ms(deployment, token, lambda: " is done" in (deployment.folder / "log").read_text())
    seconds = time.perf_counter() - start
    [_, [counts]] = deployment.sql("SELECT replace(counts, ',', ';') FROM erasures WHERE receipt IS NOT NULL")
    if not re.search(rf"runs\W+{RUNS}\b", counts) or any(
        it.is_file() for it in deployment.folder.glob("data/objects/**/*")
    ):
        raise RuntimeError(counts)
    print(
        f"| Erasing {RUNS:,} runs and {ARTIFACTS:,} artifacts | {seconds:.1f} s, {deployment.peak_megabytes():.0f} MB |"
    )
    print(f"| Another tenant's p99, idle and meanwhile | {idle:.1f} ms and {busy:.1f} ms: {busy / idle:.2f} times |")


def large_artifact(deployment: Deployment) -> None:
    runner, start = deployment.upload(1024), time.perf_counter()
    [run] = deployment.admin("run", "list")
    [artifact] = deployment.admin("artifact", "list", run["id"])
    deployment.run("sh", "-c", 'curl --silent --fail "$0" | cmp - artifact', artifact["url"])
    down, server = time.perf_counter() - start, deployment.peak_megabytes()
    print(f"| A 1 GiB artifact, up and down | runner {runner:.0f} MB, server {server:.0f} MB; down in {down:.1f} s |")


def main() -> None:
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as scratch:
        (Path(scratch) / "code").mkdir()
        print(f"| On {'PostgreSQL' if POSTGRES else 'SQLite'} | |\n|---|---|")
        # Each has a server of its own, so that it has its own peak of memory.
        for prepare, measure in [(set_up, erasure), (enroll, large_artifact)]:
            served = Deployment(Path(scratch))
            try:
                prepare(served)
                measure(served)
            finally:
                served.stop()


if __name__ == "__main__":
    subprocess.run(["cargo", "build", "--quiet", "--release", "--locked"], cwd=ROOT, check=True)
    main()
