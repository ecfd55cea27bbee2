"""The same work at one size and at ten times that. Neither time nor memory may grow by more than the size does."""

import os
from collections.abc import Callable, Iterator
from functools import partial

import reports
from deployment import REPOSITORY, RUNNER, SERVER, Deployment, deployed
from interfaces import median_ms

Figures = Iterator[tuple[str, float]]


def once_ms(work: Callable[[], object]) -> float:
    return median_ms(work, 1)


def accounts(deployment: Deployment, tenants: int, each: int) -> Figures:
    """Each tenant installs the App on `each` repositories, and pushes to them all."""

    def owner(number: int) -> dict[str, object]:
        return {"id": number, "login": f"account-{number}"}

    def repository(number: int, index: int) -> dict[str, object]:
        name = f"account-{number}/part-{index}"
        return {"id": number * each + index, "full_name": name, "owner": owner(number), "default_branch": "main"}

    def install() -> None:
        for number in range(1, tenants + 1):
            for first in range(0, each, 100):
                added = [repository(number, index) for index in range(first, min(each, first + 100))]
                installation = {"id": number, "account": owner(number)}
                payload = {"action": "added", "installation": installation, "repositories_added": added}
                deployment.deliver("installation_repositories", payload)
        deployment.wait_until_routed()

    def push() -> None:
        for number in range(1, tenants + 1):
            for index in range(each):
                change = {"ref": "refs/heads/main", "after": os.urandom(20).hex(), "installation": {"id": number}}
                deployment.deliver("push", change | {"repository": repository(number, index)})
        deployment.wait_until_routed()

    yield "installing, ms", once_ms(install)
    yield "a push to each repository, ms", once_ms(push)
    if int(deployment.sql("SELECT count(*) FROM heads")[1][0]) != tenants * each:
        raise RuntimeError(deployment.sql("SELECT outcome, count(*) FROM deliveries GROUP BY outcome"))
    client = deployment.client("--operator", "--admin")
    for path in ("/", "/t/account-1", "/t/account-1/setup", "/t/account-1/data"):
        yield f"`{path.replace('account-1', 'NAME')}`, ms", median_ms(partial(client.send, path), 11)
    yield "`sweep`, ms", once_ms(partial(deployment.admin, "sweep"))


def runs(deployment: Deployment, count: int) -> Figures:
    yield "queueing, claiming and reporting, ms", once_ms(partial(deployment.drive, "cycles", count, "--findings", 20))
    yield "`export`, ms", once_ms(partial(deployment.admin, "export", "--output", "../export.zip"))
    (deployment.folder / "key").write_text(deployment.run(SERVER, "public-key"))
    yield "`verify`, ms", once_ms(partial(deployment.run, RUNNER, "verify", "--key", "../key", "../export.zip"))


def findings(deployment: Deployment, count: int) -> Figures:
    deployment.check_out_with(reports.report("sarif", count))
    yield "uploading, ms", once_ms(partial(deployment.run, RUNNER, "check", "--report", "report.sarif", "--upload"))


def idle_daemons(deployment: Deployment, count: int) -> Figures:
    client = deployment.client("--admin")
    with deployment.idle_daemons(count):
        yield "thousandths of a core", deployment.share_of_a_core(25) * 1000
        yield "`/t/NAME/runners`, ms", median_ms(partial(client.send, "/t/local/runners"), 11)
        queueing = partial(client.send, "/api/v1/runs", {"repository": REPOSITORY, "commit": "a" * 40})
        yield "queueing a run, ms", median_ms(queueing, 11)


SIZES: list[tuple[str, int, Callable[[Deployment, int], Figures]]] = [
    ("tenants", 100, lambda deployment, count: accounts(deployment, count, 1)),
    ("repositories", 100, lambda deployment, count: accounts(deployment, 1, count)),
    ("runs", 1000, runs),
    ("findings", 25_000, findings),
    ("idle daemons", 500, idle_daemons),
]


def main() -> None:
    print("| Size | Figure | At that size | At ten times | Ratio |\n|---|---|--:|--:|--:|")
    for name, size, measure in SIZES:
        columns = []
        for count in (size, size * 10):
            with deployed() as deployment:
                columns.append(dict(measure(deployment, count)) | {"the server's MB": deployment.megabytes("VmHWM")})
        for figure, small in columns[0].items():
            large = columns[1][figure]
            print(f"| {size:,} {name} | {figure} | {small:,.1f} | {large:,.1f} | {large / small:.1f} |", flush=True)
