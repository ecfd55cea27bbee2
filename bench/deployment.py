"""A real server with a store of its own, and ways to call it."""

import hmac
import http.client
import json
import os
import re
import socket
import sqlite3
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "target/bench"
RUNNER, SERVER, DRIVER = (ROOT / f"target/dist/checkpost{name}" for name in ("", "-server", "-bench-driver"))
POSTGRES_URL = os.environ.get("CHECKPOST_BENCH_POSTGRES_URL", "")
POSTGRES = os.environ.get("CHECKPOST_BENCH_DATABASE") == "postgres"
REPOSITORY = "acme/shop"
WEBHOOK_SECRET = "bench"


@contextmanager
def new_database() -> Iterator[str]:
    name = f"bench_{os.urandom(6).hex()}"
    subprocess.run(["psql", POSTGRES_URL, "--quiet", "-c", f"CREATE DATABASE {name}"], check=True)
    try:
        yield f"{POSTGRES_URL.rsplit('/', 1)[0]}/{name}"
    finally:
        subprocess.run(["psql", POSTGRES_URL, "--quiet", "-c", f"DROP DATABASE {name} WITH (FORCE)"], check=True)


def megabytes(process_id: int, field: str) -> float:
    return int(Path(f"/proc/{process_id}/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6


class Client:
    """With a token and a session that grant the same, on one connection."""

    def __init__(self, address: str, token: str, link: str) -> None:
        self.address, self.token, self.connection = address, token, http.client.HTTPConnection(address)
        self.connection.request("GET", link.split(address)[1])
        with self.connection.getresponse() as answer:
            cookie, _ = answer.headers["set-cookie"].split(";")[0], answer.read()
        self.headers = {"Authorization": f"Bearer {token}", "Cookie": cookie}
        self.connection.close()

    def send(self, path: str, body: object = None) -> bytes:
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        try:
            self.connection.request(method, path, data, self.headers)
            answer = self.connection.getresponse()
        except ConnectionError:
            # The server closes a connection that has been idle.
            self.connection.close()
            self.connection.request(method, path, data, self.headers)
            answer = self.connection.getresponse()
        text = answer.read()
        if answer.status >= 300:
            raise RuntimeError(f"{path}: {answer.status} {text!r}")
        return text


class Deployment:
    def __init__(self, folder: Path, settings: dict[str, str]) -> None:
        self.folder = folder
        (folder / "code").mkdir()
        self.environment = settings | {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "CHECKPOST_DATA_DIR": f"{folder}/data",
            "CHECKPOST_REPOSITORY": REPOSITORY,
            "CHECKPOST_GITHUB_WEBHOOK_SECRET": WEBHOOK_SECRET,
            "CHECKPOST_RATE_LIMIT": "100000000",
        }
        with (folder / "log").open("w") as file:
            command = [str(SERVER), "serve", "--listen", "127.0.0.1:0"]
            self.server = subprocess.Popen(command, env=self.environment, stdout=file, stderr=file)
        while not (found := re.search(r"Listening on http://(\S+),", (folder / "log").read_text())):
            if self.server.poll() is not None:
                raise RuntimeError((folder / "log").read_text())
            time.sleep(0.02)
        self.address = found[1]
        self.admin("repo", "add", REPOSITORY)

    def megabytes(self, field: str) -> float:
        return megabytes(self.server.pid, field)

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.server.pid}/stat").read_text().split()[13:15]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def run(self, *command: str | Path) -> str:
        done = subprocess.run(command, env=self.environment, cwd=self.folder / "code", capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{command}: {done.stderr}")
        return done.stdout

    def admin(self, *arguments: str) -> Any:
        return json.loads(self.run(SERVER, *arguments, "--json"))

    def client(self, *grant: str) -> Client:
        return Client(
            self.address, self.admin("token", "create", *grant)["token"], self.admin("sign-in", *grant)["url"]
        )

    def driver(self, *arguments: str | int | Path) -> "subprocess.Popen[str]":
        token = self.admin("token", "create", "--admin")["token"]
        environment = self.environment | {"CHECKPOST_BENCH_TOKEN": token, "CHECKPOST_BENCH_ADDRESS": self.address}
        return subprocess.Popen([DRIVER, *map(str, arguments)], env=environment, stdout=subprocess.PIPE, text=True)

    def drive(self, *arguments: str | int | Path) -> Any:
        return json.loads(self.driver(*arguments).communicate()[0])

    def deliver(self, event: str, payload: object) -> None:
        body = json.dumps(payload).encode()
        signature = hmac.new(WEBHOOK_SECRET.encode(), body, "sha256").hexdigest()
        headers = {
            "X-GitHub-Event": event,
            "X-GitHub-Delivery": os.urandom(16).hex(),
            "X-Hub-Signature-256": f"sha256={signature}",
        }
        request = urllib.request.Request(f"http://{self.address}/webhooks/github", body, headers)
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()

    def wait_until_routed(self) -> None:
        while int(self.sql("SELECT count(*) FROM jobs WHERE lane LIKE 'inbox%'")[1][0]):
            time.sleep(0.05)

    @contextmanager
    def idle_daemons(self, count: int) -> Iterator[None]:
        with self.driver("idle", count) as driver:
            try:
                if not driver.stdout or not driver.stdout.readline():
                    raise RuntimeError("the daemons did not start")
                yield
                if driver.poll() is not None:
                    raise RuntimeError("a daemon was refused")
            finally:
                driver.terminate()

    def share_of_a_core(self, seconds: float) -> float:
        before = self.cpu_seconds()
        time.sleep(seconds)
        return (self.cpu_seconds() - before) / seconds

    def check_out(self, configuration: str) -> None:
        """Makes a project, and enrolls a runner that writes its baselines."""
        (self.folder / "code/checkpost.toml").write_text(configuration)
        self.run("git", "init", "--quiet", "--initial-branch=main")
        self.run("git", "add", ".")
        self.commit()
        self.admin("runner", "invite", "bench", "--baseline", "--token-file", "../token")
        self.run(RUNNER, "enroll", "--server", f"http://{self.address}", "--token-file", "../token")

    def check_out_with(self, report: Path) -> None:
        """As `report.sarif`, which never fails the gate."""
        self.check_out('[gate]\nfail_on = "never"\n')
        (self.folder / "code/report.sarif").hardlink_to(report)

    def commit(self) -> None:
        self.run("git", "-c", "user.name=Bench", "-c", "user.email=bench@example.com", "commit", "--allow-empty", "-m.")

    def sql(self, statement: str) -> list[list[str]]:
        """The column names, and then the rows."""
        if url := self.environment.get("CHECKPOST_DATABASE_URL"):
            return [line.split(",") for line in self.run("psql", url, "--csv", "-c", statement).splitlines()]
        with closing(sqlite3.connect(self.folder / "data/checkpost.db", timeout=60, isolation_level=None)) as database:
            cursor = database.execute(statement)
            return [[column[0] for column in cursor.description or []], *map(list, cursor)]

    def copy_rows(self, table: str, copies: int, changed: dict[str, str], which: str = "TRUE") -> None:
        """In `changed`, `n` is the copy's number, from 100001 on."""
        columns = [
            it
            for it in self.sql(f"SELECT * FROM {table} LIMIT 0")[0]
            if it in changed or it not in ("id", "checkpoint")
        ]
        self.sql(
            "WITH RECURSIVE copies(n) AS"
            f" (SELECT 100001 UNION ALL SELECT n + 1 FROM copies WHERE n < {100_000 + copies})"
            f" INSERT INTO {table} ({', '.join(columns)})"
            f" SELECT {', '.join(changed.get(it, it) for it in columns)} FROM copies, {table} WHERE {which}"
        )


@contextmanager
def deployed() -> Iterator[Deployment]:
    with ExitStack() as stack:
        # Nothing calls GitHub here, and nothing could.
        github = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        settings = {"CHECKPOST_GITHUB_URL": f"http://127.0.0.1:{github.getsockname()[1]}"}
        for name in ("CHECKPOST_DATABASE_URL", "CHECKPOST_KEY_DATABASE_URL") if POSTGRES else ():
            settings[name] = stack.enter_context(new_database())
        deployment = Deployment(Path(stack.enter_context(tempfile.TemporaryDirectory(dir=FOLDER))), settings)
        stack.callback(deployment.server.wait)
        stack.callback(deployment.server.terminate)
        yield deployment
