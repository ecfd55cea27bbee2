"""Runs the benchmarks, and prints the tables of docs/performance.md. Name some parts to run only those.

It needs GNU time, curl, node, npm, jq, xmllint and sed. The peers' packages go in target/bench.
CHECKPOST_BENCH_POSTGRES_URL names a PostgreSQL server on which it may create databases, for graphile-worker; with
CHECKPOST_BENCH_DATABASE=postgres the server uses it too. Either needs psql.
"""

import subprocess
import sys

import growth
import interfaces
import lifecycle
import load
import reports
from deployment import FOLDER, POSTGRES, ROOT

PARTS = {
    "reports": reports.main,
    "load": load.main,
    "interfaces": interfaces.main,
    "growth": growth.main,
    "lifecycle": lifecycle.main,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"there is no part {unknown.pop()}: choose from {', '.join(PARTS)}")
    subprocess.run(
        ["cargo", "build", "--quiet", "--profile=dist", "--locked", "--features=bench"], cwd=ROOT, check=True
    )
    FOLDER.mkdir(exist_ok=True)
    for name in sys.argv[1:] or PARTS:
        print(f"\n## {name}, on {'PostgreSQL' if POSTGRES else 'SQLite'}\n", flush=True)
        PARTS[name]()
