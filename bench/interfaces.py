"""Times each page, each endpoint and each command, with a small store and with a large one."""

import json
import os
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial

import reports
from deployment import POSTGRES, REPOSITORY, RUNNER, SERVER, Client, Deployment, deployed

REPOSITORIES = 40
PAGES = f"""
    /t/local /t/local/repositories/{REPOSITORY} /t/local/runs /t/local/dismissals /t/local/runners /t/local/agents
    /t/local/agents/usage /t/local/agents/memory /t/local/setup /t/local/dead-letters /t/local/audit
    /t/local/data/retention /t/local/data/holds /t/local/data/exports /t/local/data/erasure /t/local/data /runs/ID
    /runs/ID?severity=note /runs/ID?status=fixed /runs/ID?text=nowhere /metrics
"""
READS = f"""
    tenants repositories repositories/{REPOSITORY} runs runs?repository={REPOSITORY} runs/ID runs/ID/findings
    dismissals runners tasks usage memory/copies memory/revocations setup dead-letters audit retention holds exports
    erasures inventory openapi.json
"""
COMMANDS = """
    run list, run show ID, artifact list ID, repo list, runner list, token list, audit, retention, hold list,
    erasure list, dead-letter list, agent usage, github deliveries, sign-in, sweep, inventory, doctor, audit verify
"""
RUNNER_COMMANDS = """
    checkpost check --report report.sarif --format text
    checkpost check --report report.sarif --format json
    checkpost check --report report.sarif --format sarif
    checkpost check --report report.sarif --format markdown
    checkpost check --baseline ../json.out --report report.sarif
    checkpost check --report report.sarif --upload
    checkpost redact <report.sarif
    checkpost schema result
    checkpost rotate-key
    checkpost doctor --no-sandbox
"""
PROJECT = 'gate.fail_on = "never"\n[[check]]\nid = "lint"\nrun = "cat report.sarif"\n'
DEAD_LETTER = """
    INSERT INTO jobs (id, tenant_id, lane, work, is_leased, tries, fence)
    SELECT 'wait-1', id, 'runs', '{"kind":"give_up_waiting","run_id":"1"}', FALSE, 25, 25 FROM tenants
"""

Work = tuple[str, Callable[[], object], int]


def fill(deployment: Deployment, real_runs: int, copies: int, findings: int) -> str:
    """The copies are older than the runs that pages unseal. Returns the id of a run with `findings`."""
    names = [REPOSITORY, *(f"acme/part-{number}" for number in range(1, min(REPOSITORIES, real_runs // 10)))]
    for name in names:
        deployment.admin("repo", "add", name)
    deployment.drive("cycles", real_runs, "--findings", 20, *names)
    older = "'00' || n || {}".format
    for table, changed in [
        ("runs", {"id": older("id"), "target_digest": older("target_digest")}),
        ("attempts", {"id": older("id"), "run_id": older("run_id"), "request_id": older("request_id")}),
        ("transitions", {"run_id": older("run_id")}),
        ("run_content", {"run_id": older("run_id")}),
        ("audit_events", {"subject": older("subject")}),
    ][: 5 if copies else 0]:
        deployment.copy_rows(table, copies, changed)
    deployment.check_out_with(reports.report("sarif", findings))
    deployment.run(RUNNER, "check", "--report", "report.sarif", "--upload")
    deployment.admin("sweep")
    if POSTGRES:
        deployment.sql("VACUUM ANALYZE")
    os.sync()
    return str(deployment.admin("run", "list", "--limit", "1")[0]["id"])


def writes(deployment: Deployment, client: Client, run_id: str) -> Iterator[Work]:
    def post(path: str, body: object) -> dict[str, str]:
        return dict(json.loads(client.send(f"/api/v1/{path}", body)))

    def queue_cancel_rerun() -> None:
        queued = post("runs", {"repository": REPOSITORY, "commit": os.urandom(20).hex()})["id"]
        post(f"runs/{queued}/cancel", {})
        post(f"runs/{queued}/rerun", {})

    def erase_and_call_off() -> None:
        erasure = post("erasures", {"repository": "acme/part-1", "confirm": "acme/part-1"})["id"]
        client.send(f"/api/v1/erasures/{erasure}")
        post(f"erasures/{erasure}/cancel", {})

    def made_and_ended(path: str, body: Callable[[], object], ending: str) -> Callable[[], object]:
        return lambda: post(ending.format(post(path, body())["id"]), {})

    [last] = json.loads(client.send(f"/api/v1/runs/{run_id}/findings?severity=note&limit=1"))["items"]
    dismissal = {"fingerprint": last["fingerprint"], "reason": "It is generated"}
    yield "POST: queue, cancel and re-run", queue_cancel_rerun, 15
    yield (
        "POST: dismiss and undo",
        made_and_ended(f"runs/{run_id}/dismissals", lambda: dismissal, "dismissals/{}/undo"),
        5,
    )
    yield (
        "POST: invite and revoke",
        made_and_ended("runners", lambda: {"name": os.urandom(4).hex()}, "runners/{}/revoke"),
        15,
    )
    yield "POST: hold and release", made_and_ended("holds", lambda: {"reason": "A dispute"}, "holds/{}/release"), 15
    yield "POST: revoke memory", lambda: post("memory/revoke", {"repository": REPOSITORY, "prefix": "old"}), 15
    yield "POST: preview a window", lambda: post("retention", {"class": "runs", "days": "30"}), 3
    yield "POST: erase, follow and call off", erase_and_call_off, 1
    deployment.sql(DEAD_LETTER)
    yield "POST: replay a dead letter", lambda: post("dead-letters/wait-1/replay", {}), 1


def enroll(deployment: Deployment) -> None:
    name = os.urandom(4).hex()
    deployment.admin("runner", "invite", name, "--token-file", f"../{name}.token")
    server, token = f"http://{deployment.address}", f"../{name}.token"
    deployment.run(RUNNER, "enroll", "--server", server, "--token-file", token, "--identity-dir", f"../{name}")


def as_a_step(deployment: Deployment) -> list[str]:
    """With annotations, outputs and a summary."""
    (deployment.folder / "event.json").write_text("{}")
    files = {"EVENT_PATH": "event.json", "OUTPUT": "outputs", "STEP_SUMMARY": "summary", "WORKSPACE": "code"}
    settings = {"ACTIONS": "true", "EVENT_NAME": "push", "REPOSITORY": REPOSITORY, "JOB": "check"}
    settings |= {name: str(deployment.folder / path) for name, path in files.items()}
    variables = [f"GITHUB_{name}={value}" for name, value in settings.items()]
    return ["env", *variables, str(RUNNER), "check", "--report", "report.sarif"]


def everything(deployment: Deployment, run_id: str) -> Iterator[Work]:
    client = deployment.client("--admin")
    for path in [*PAGES.split(), *(f"/api/v1/{it}" for it in READS.split())]:
        yield f"`{path}`", partial(client.send, path.replace("ID", run_id)), 31
    for command in map(str.split, COMMANDS.split(",")):
        arguments = [run_id if it == "ID" else it for it in command]
        yield f"`{' '.join(command)}`", partial(deployment.run, SERVER, *arguments), 5
    for line in RUNNER_COMMANDS.strip().splitlines():
        shell = f"{line.replace('checkpost', str(RUNNER), 1)} >../{'json' if line.endswith('json') else 'other'}.out"
        yield f"`{line.strip()}`", partial(deployment.run, "sh", "-c", shell), 5
    yield "`checkpost check`, as a step in GitHub Actions", partial(deployment.run, *as_a_step(deployment)), 5
    yield (
        "`backup`",
        partial(deployment.run, SERVER, "backup", "--output", "../backup.zip", "--keys", "../keys.json"),
        1,
    )
    restore = ["restore", "../backup.zip", "--keys", "../keys.json", "--data-dir", "../copy"]
    yield (
        "`restore`, into SQLite",
        partial(deployment.run, SERVER, *restore, "--database-url=", "--key-database-url="),
        1,
    )
    yield "`runner invite` and `checkpost enroll`", partial(enroll, deployment), 5
    (project := deployment.folder / "project").mkdir()
    (project / "report.sarif").hardlink_to(deployment.folder / "code/report.sarif")
    (project / "go.mod").write_text("module shop\n")
    yield "`checkpost init`", partial(deployment.run, RUNNER, "init", "--force", project), 5
    (project / "checkpost.toml").write_text(PROJECT)
    quickstart = [
        "quickstart",
        "--once",
        "--listen=127.0.0.1:0",
        "../project",
        "--data-dir",
        "../quick",
        "--database-url=",
        "--key-database-url=",
    ]
    yield "`quickstart --once`, with a daemon's job", partial(deployment.run, SERVER, *quickstart), 1
    # These come last, because some start long work in the background.
    yield from writes(deployment, client, run_id)
    yield "POST: start an export", partial(client.send, "/api/v1/exports", {}), 1


def median_ms(work: Callable[[], object], most_rounds: int) -> float:
    """Slow work gets fewer rounds."""
    times: list[float] = []
    while len(times) < most_rounds and sum(times) < 2:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def main() -> None:
    columns = []
    for real_runs, copies, findings in [(100, 0, 100), (2000, 49, 250_000)]:
        with deployed() as deployment:
            works = everything(deployment, fill(deployment, real_runs, copies, findings))
            columns.append({name: median_ms(work, rounds) for name, work, rounds in works})
    print("| In ms | 100 runs; 100 findings | 100,000 runs; 250,000 findings |\n|---|--:|--:|")
    for name, small in columns[0].items():
        print(f"| {name} | {small:,.1f} | {columns[1][name]:,.1f} |")
