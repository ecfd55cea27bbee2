"""A large erasure beside another tenant's requests, and a large artifact."""

import os
import re
import shutil
import statistics
import time
from collections.abc import Callable

from deployment import POSTGRES, RUNNER, Client, Deployment, deployed

RUNS, ARTIFACTS = 100_000, 10_000
CONFIGURATION = """[[check]]
id = "lint"
run = "seq 20 | sed 's/.*/a.py:&:1: warning: line & is too long/'"
format = "lines"
artifacts = ["artifact"]
"""


def upload(deployment: Deployment, artifact_megabytes: int) -> float:
    """Returns the runner's peak memory."""
    with (deployment.folder / "code/artifact").open("wb") as file:
        file.write(b"\0")
        file.writelines(os.urandom(1 << 20) for _ in range(artifact_megabytes))
    peak = deployment.folder / "peak"
    deployment.run("time", "--format=%M", "--output", peak, RUNNER, "check", "--upload")
    return int(peak.read_text()) * 1024 / 1e6


def multiply(deployment: Deployment) -> None:
    """Copies one real run, with its 20 findings, attempt, transitions and audit events, and its artifact."""
    upload(deployment, 0)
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
        deployment.copy_rows(table, copies - 1, {it: f"{it} || n" for it in renamed}, which)
    original = deployment.folder / "data/objects" / locator
    for number in range(100_001, 100_000 + ARTIFACTS):
        shutil.copytree(original, f"{original}{number}")
    deployment.admin("sweep")
    if POSTGRES:
        deployment.sql("VACUUM ANALYZE")
    os.sync()


def p99_ms(other: Client, is_over: Callable[[], bool]) -> float:
    """Of the other tenant queueing a run, which is a synchronous commit, every 5 ms."""
    times = []
    while not is_over():
        start = time.perf_counter()
        other.send("/api/v1/runs", {"repository": "other/site", "commit": os.urandom(20).hex()})
        times.append(time.perf_counter() - start)
        time.sleep(0.005)
    return statistics.quantiles(times, n=100)[98] * 1000


def erasure(deployment: Deployment) -> None:
    multiply(deployment)
    deployment.admin("tenant", "add", "other")
    deployment.admin("repo", "add", "other/site", "--tenant", "other")
    other = deployment.client("--write", "--tenant", "other")
    deployment.admin("retention", "set", "erasure", "0", "--yes")
    end = time.monotonic() + 15
    idle = p99_ms(other, lambda: time.monotonic() > end)
    start = time.perf_counter()
    deployment.admin("erase", "--yes", "--no-export")
    busy = p99_ms(other, lambda: " is done" in (deployment.folder / "log").read_text())
    seconds = time.perf_counter() - start
    [_, [counts]] = deployment.sql("SELECT replace(counts, ',', ';') FROM erasures WHERE receipt IS NOT NULL")
    if not re.search(rf"runs\W+{RUNS}\b", counts) or any(
        it.is_file() for it in deployment.folder.glob("data/objects/**/*")
    ):
        raise RuntimeError(counts)
    peak = deployment.megabytes("VmHWM")
    print(f"| Erasing {RUNS:,} runs and {ARTIFACTS:,} artifacts | {seconds:.1f} s, {peak:.0f} MB |")
    print(f"| Another tenant's p99, idle and meanwhile | {idle:.1f} ms and {busy:.1f} ms: {busy / idle:.2f} times |")


def large_artifact(deployment: Deployment) -> None:
    runner, start = upload(deployment, 1024), time.perf_counter()
    [run] = deployment.admin("run", "list")
    [artifact] = deployment.admin("artifact", "list", run["id"])
    deployment.run("sh", "-c", 'curl --silent --fail "$0" | cmp - artifact', artifact["url"])
    down, server = time.perf_counter() - start, deployment.megabytes("VmHWM")
    print(f"| A 1 GiB artifact, up and down | runner {runner:.0f} MB, server {server:.0f} MB; down in {down:.1f} s |")


def main() -> None:
    print("| Work | Checkpost |\n|---|---|")
    # Each has a server of its own, so that it has its own peak of memory.
    for measure in (erasure, large_artifact):
        with deployed() as deployment:
            deployment.check_out(CONFIGURATION)
            measure(deployment)
