"""pin.py TAG FOLDER: writes SHA256SUMS for the archives in FOLDER, and pins the runner's in action.yml."""

import hashlib
import json
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def main(tag: str, folder: Path) -> None:
    lines = [f"{hashlib.sha256(it.read_bytes()).hexdigest()}  {it.name}\n" for it in sorted(folder.glob("*.tar.gz"))]
    runners = "".join(line for line in lines if "checkpost-server" not in line)
    if not runners:
        sys.exit(f"{folder} has no archive of the runner")
    (folder / "SHA256SUMS").write_text("".join(lines))
    sources = subprocess.check_output(["bash", ROOT / "action/sources.sh"], text=True).strip()
    action = (ROOT / "action.yml").read_text()
    for name, value in {"RELEASE": tag, "RELEASE_SOURCES": sources, "RELEASE_CHECKSUMS": runners}.items():
        [old] = re.findall(rf" {name}: .*", action)
        action = action.replace(old, f" {name}: {json.dumps(value)}")
    (ROOT / "action.yml").write_text(action)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
