"""What working from disk costs: `python -m benchmarks.scale [capped] [billion]`.

`capped` audits 100 million events under 1500MB, against the same audit in memory. `billion` audits
a billion under 5GB, against 20 million in memory; it needs about 25 GB of free disk.
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.harness import Command, cost, in_turns, show, splitaudit
from benchmarks.logs import folder, log_file, log_part

PART_EVENTS = 10_000_000
PART_BYTES = 70e6


def audit(files: Sequence[Path], out: Path, memory: str) -> Command:
    return splitaudit("report", *files, "--config", "gts", "--out", out, "--memory", memory)


def parts(count: int) -> list[Path]:
    if shutil.disk_usage(folder()).free < count * PART_BYTES:
        raise SystemExit("The disk is too small for the log. Set SPLITAUDIT_BENCHMARK_LOGS.")
    return [log_part("ratings", PART_EVENTS, part) for part in range(count)]


def findings(out: Path) -> dict[str, object]:
    alerts = json.loads((out / "alerts.json").read_text())
    return {key: alerts[key] for key in ("stats", "checks", "ledger")}


def capped(out: Path) -> None:
    files = parts(10)
    cost(audit([log_file("ratings", 100_000)], out, "1GB"))  # Fills the cache of chart scripts.
    on_disk, in_memory = in_turns(
        audit(files, out / "disk", "1500MB"),
        audit(files, out / "memory", "16GB"),
        runs=1,
        warm_up=False,
    )
    if findings(out / "disk") != findings(out / "memory"):
        raise SystemExit("The audits from disk and in memory differ.")
    show("100M from disk ÷ in memory", on_disk, in_memory)
    print(f"{'peak ÷ the cap of 1500MB':<34} {on_disk.bytes / 1.5e9:.2f}×", flush=True)


def billion(out: Path) -> None:
    files = parts(100)
    [small] = in_turns(audit([log_file("ratings", 20_000_000)], out, "5GB"))
    large = cost(audit(files, out, "5GB"))
    events = json.loads((out / "alerts.json").read_text())["stats"]["raw"]["events"]
    ratio = (large.seconds / events) / (small.seconds / 20_000_000)
    print(f"{events:,} events: time per event {ratio:.2f}× that of 20M  ({large}; against {small})")


if __name__ == "__main__":
    benchmarks = {"capped": capped, "billion": billion}
    if not set(names := sys.argv[1:] or ["capped"]) <= benchmarks.keys():
        raise SystemExit(__doc__)
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            benchmarks[name](Path(scratch))
