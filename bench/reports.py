"""Reading and redacting, beside peers. The inputs, about 2 GB, are made once, in target/bench."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import inputs
from deployment import FOLDER, ROOT, RUNNER

JQ = (
    "[.runs[0].results[] | .locations[0].physicalLocation as $at"
    " | {rule: .ruleId, message: .message.text, path: $at.artifactLocation.uri, line: $at.region.startLine}]"
)
SED = r"s/gh[pousr]_[A-Za-z0-9]{36,}/***/g; s/github_pat_[A-Za-z0-9_]{22,}/***/g"

Command = list[str | Path]


@dataclass
class Measured:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        took = f"{self.seconds * 1000:.1f} ms" if self.seconds < 0.1 else f"{self.seconds:.2f} s"
        return f"{took}, {self.megabytes:.0f} MB"


def made(name: str, parts: Iterator[str]) -> Path:
    path = FOLDER / name
    if not path.exists():
        with (FOLDER / "partial").open("w") as file:
            file.writelines(parts)
        (FOLDER / "partial").rename(path)
    return path


def report(name: str, count: int) -> Path:
    return made(f"{count}.{name}", inputs.REPORTS[name](count))


def normalize(path: Path) -> Command:
    return [RUNNER, "normalize", "--root", "/shop", path]


def once(command: Command, stdin: Path | None) -> float:
    environment = {"PATH": os.environ["PATH"], "LC_ALL": "C", **(inputs.live_secrets() if stdin else {})}
    with open(stdin or os.devnull) as source:
        start = time.perf_counter()
        subprocess.run(command, stdin=source, stdout=subprocess.DEVNULL, env=environment, cwd=FOLDER, check=True)
        return time.perf_counter() - start


def measure(commands: list[Command], rounds: int, stdin: Path | None = None) -> list[Measured]:
    """The commands take turns, so that a busy moment slows all of them. The run for memory also warms the cache."""
    peaks = []
    for command in commands:
        with tempfile.NamedTemporaryFile("r") as kilobytes:
            once(["time", "--format=%M", "--output", kilobytes.name, *command], stdin)
            peaks.append(int(kilobytes.read()) * 1024 / 1e6)
    times = zip(*([once(command, stdin) for command in commands] for _ in range(rounds)), strict=True)
    return [Measured(statistics.median(seconds), peak) for seconds, peak in zip(times, peaks, strict=True)]


def race(work: str, ours: Command, peers: dict[str, Command], rounds: int, stdin: Path | None = None) -> None:
    own, *others = measure([ours, *peers.values()], rounds, stdin)
    listed = "; ".join(f"{name} {it}" for name, it in zip(peers, others, strict=True))
    print(f"| {work} | {own} | {listed} | {min(it.seconds for it in others) / own.seconds:.2f} |", flush=True)


def beside_peers() -> None:
    print("| Work | Checkpost | Peers | Fastest peer's time ÷ Checkpost's |\n|---|---|---|--:|")
    for count, rounds in [(10, 101), (100_000, 7), (1_000_000, 3)]:
        path = report("sarif", count)
        peers: dict[str, Command] = {"jq": ["jq", "-c", JQ, path]}
        # Node cannot hold a report of a million results in one string.
        if count < 1_000_000:
            peers["Node"] = ["node", ROOT / "bench/pick.js", path]
        race(f"`normalize`, SARIF, {count:,} results", normalize(path), peers, rounds)
    path = report("junit", 1_000_000)
    race(
        "`normalize`, JUnit, 1,000,000 cases", normalize(path), {"xmllint": ["xmllint", "--stream", "--noout", path]}, 7
    )
    log = made("log", inputs.log(256))
    race("`redact`, 256 MB of log", [RUNNER, "redact"], {"sed": ["sed", "-E", SED]}, 7, log)


def every_format() -> None:
    print("\n| Format | 10 entries | 200,000 entries | Size | MB/s |\n|---|---|---|--:|--:|")
    for name in inputs.REPORTS:
        [small], path = measure([normalize(report(name, 10))], 31), report(name, 200_000)
        [large], size = measure([normalize(path)], 5), path.stat().st_size / 1e6
        print(f"| `{name}` | {small} | {large} | {size:.0f} MB | {size / large.seconds:.0f} |", flush=True)


def main() -> None:
    beside_peers()
    every_format()
