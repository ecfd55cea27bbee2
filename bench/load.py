"""The server under load, beside floors and graphile-worker. The load comes from the same two cores."""

import json
import os
import sqlite3
import statistics
import subprocess
import tarfile
import tempfile
import time
from contextlib import closing
from typing import Any

import reports
from deployment import FOLDER, POSTGRES_URL, ROOT, RUNNER, deployed, megabytes, new_database

IDLE_DAEMONS = 5000


def row(work: str, own: str, beside: str = "") -> None:
    print(f"| {work} | {own} | {beside} |", flush=True)


def packages() -> dict[str, str]:
    wanted = ["graphile-worker@0.16", "@octokit/webhooks-examples@7"]
    subprocess.run(["npm", "install", "--silent", "--prefix", FOLDER, *wanted], check=True)
    return {"PATH": os.environ["PATH"], "NODE_PATH": str(FOLDER / "node_modules")}


def graphile_worker(environment: dict[str, str]) -> Any:
    with new_database() as url:
        script = ROOT / "bench/queue.js"
        return json.loads(subprocess.check_output(["node", script], env=environment | {"DATABASE_URL": url}))


def sqlite_commits_a_second() -> float:
    with (
        tempfile.TemporaryDirectory(dir=FOLDER) as folder,
        closing(sqlite3.connect(f"{folder}/floor.db", isolation_level=None)) as database,
    ):
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE rows (value)")
        start, count = time.perf_counter(), 0
        while time.perf_counter() - start < 3:
            database.execute("INSERT INTO rows VALUES (1)")
            count += 1
        return count / (time.perf_counter() - start)


def intake() -> None:
    """Of a real pull request's payload, for a repository that the server knows."""
    events = json.loads((FOLDER / "node_modules/@octokit/webhooks-examples/api.github.com/index.json").read_text())
    examples = next(it["examples"] for it in events if it["name"] == "pull_request")
    opened = [it | {"installation": {"id": 1}} for it in examples if it["action"] == "opened"]
    payload = min(opened, key=lambda it: abs(len(json.dumps(it, separators=(",", ":"))) - 24_000))
    (FOLDER / "payload.json").write_text(json.dumps(payload, separators=(",", ":")))
    floor, count = sqlite_commits_a_second(), 20_000
    with deployed() as deployment:
        start = time.perf_counter()
        rate = deployment.drive("intake", count, FOLDER / "payload.json")
        deployment.wait_until_routed()
        processed = count / (time.perf_counter() - start)
        [_, [stored]] = deployment.sql("SELECT count(*) FROM deliveries WHERE outcome = 'ignored:workflow_reports'")
        if int(stored) != count:
            raise RuntimeError(deployment.sql("SELECT outcome, count(*) FROM deliveries GROUP BY outcome"))
    size = (FOLDER / "payload.json").stat().st_size / 1000
    own = f"{rate:,.0f} a second; {processed:,.0f} until all are routed"
    row(
        f"Webhook intake, {size:.0f} KB, 16 connections",
        own,
        f"SQLite's one-row commits {floor:,.0f}: {rate / floor:.2f} times",
    )


def leases(peer: Any) -> None:
    with deployed() as deployment:
        own = deployment.drive("latency", 1000)
    beside = (
        f"graphile-worker {peer['p50']:.1f} and {peer['p99']:.1f} ms: {own['p50'] / peer['p50']:.2f} times"
        if peer
        else ""
    )
    row("From queueing to a waiting daemon's lease, p50 and p99", f"{own['p50']:.1f} and {own['p99']:.1f} ms", beside)
    for runs in (1000, 10_000):
        with deployed() as deployment:
            rate = deployment.drive("cycles", runs)["cycles"]
        beside = f"graphile-worker {peer['per_second']:,.0f}: {rate / peer['per_second']:.2f} times" if peer else ""
        row(f"Signed cycles, 16 runners, {runs:,} queued", f"{rate:,.0f} a second", beside)
    with deployed() as deployment:
        own = deployment.drive("cycles", 3000, "--findings", 100)
    row("Queueing through the API; cycles of 100 findings", f"{own['queueing']:,.0f}; {own['cycles']:,.0f} a second")


def large_result(fixed: int) -> None:
    """`check --upload` reads the report as `normalize` does, and then does all the rest."""
    with deployed() as deployment:

        def seconds(*command: str) -> float:
            start = time.perf_counter()
            subprocess.run(
                [RUNNER, *command],
                env=deployment.environment,
                cwd=deployment.folder / "code",
                check=True,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            return time.perf_counter() - start

        def upload(report: str) -> float:
            deployment.commit()
            return seconds("check", "--report", report, "--upload", "--format", "json")

        deployment.check_out_with(reports.report("sarif", 100_000))
        # A tree with a stray file makes no baseline.
        (deployment.folder / "code/.git/info/exclude").write_text("*.sarif\n")
        (deployment.folder / "code/before.sarif").hardlink_to(reports.report("sarif", 100_000 + fixed))
        rounds = [
            (upload("before.sarif"), seconds("normalize", "report.sarif"), upload("report.sarif")) for _ in range(11)
        ]
        comparison = deployment.admin("run", "show", deployment.admin("run", "list")[0]["id"])["result"]["baseline"]
        if (comparison["new"], comparison["fixed"]) != (0, fixed):
            raise RuntimeError(f"the comparison with the baseline is wrong: {comparison}")
    _, floor, own = map(statistics.median, zip(*rounds, strict=True))
    row(
        f"100,000 findings and {fixed:,} fixed: read, compared, sent, sealed and durable",
        f"{own:.2f} s",
        f"`normalize` {floor:.2f} s: {own / floor:.2f} times",
    )


def idle() -> None:
    with deployed() as deployment:
        deployment.check_out("")
        command = [str(RUNNER), "daemon", "--no-sandbox"]
        with subprocess.Popen(command, env=deployment.environment, stderr=subprocess.DEVNULL) as daemon:
            time.sleep(5)
            at_rest = f"daemon {megabytes(daemon.pid, 'VmRSS'):.0f} MB, server {deployment.megabytes('VmRSS'):.0f} MB"
            daemon.terminate()
        with tarfile.open(deployment.folder / "archive", "w:gz") as archive:
            archive.add(RUNNER, "checkpost")
        row("At rest", f"{at_rest}; the runner's archive {(deployment.folder / 'archive').stat().st_size / 1e6:.1f} MB")
        with deployment.idle_daemons(IDLE_DAEMONS):
            share = deployment.share_of_a_core(50)
            row(f"{IDLE_DAEMONS:,} idle daemons", f"{deployment.megabytes('VmHWM'):.0f} MB, {share:.2f} of a core")


def main() -> None:
    environment = packages()
    print("| Work | Checkpost | Beside it |\n|---|---|---|")
    intake()
    leases(graphile_worker(environment) if POSTGRES_URL else None)
    large_result(0)
    large_result(1000)
    idle()
