"""What scale costs: `python -m benchmarks.scale [capped] [billion] [wide] [files] [spark]`.

`capped` audits 100 million events under 1500MB, against the same audit in memory. `billion` audits
a billion under 5GB, against 20 million in memory; it needs about 25 GB of free disk.
`wide` gives the peak against the cap for 300 columns. `files` gives what each of 3,000 parts costs
beyond the same log in one file. `spark` audits 20 million on `local[2]`, its start included,
against the local engine.
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import Command, cost, in_turns, show, splitaudit
from benchmarks.logs import SHAPES, folder, generate, log_file, log_part, widened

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


def wide(out: Path) -> None:
    def show_peak(name: str, cap: int, *arguments: object) -> None:
        own = cost(splitaudit(*arguments, "--memory", f"{cap}MB"))
        print(
            f"{name:<34} peak {own.bytes / cap / 1e6:.2f}× the cap of {cap}MB  ({own})", flush=True
        )

    path = out / "log.parquet"
    for kind, events in {"numbers": 400_000, "texts": 100_000, "lists": 100_000}.items():
        log = widened(generate(SHAPES["ratings"], events), 300, kind)
        log.write_parquet(path, row_group_size=events)
        show_peak(
            f"split, 300 columns of {kind}", 800, "split", path, "-c", "gts", "-o", out / kind
        )
    labels = pl.Series("label", np.random.default_rng(1).random(600_000) < 0.1)
    log = generate(SHAPES["ratings"], len(labels)).with_columns(labels)
    widened(log, 300, "numbers").write_parquet(path)
    show_peak("report, 300 features", 1000, "report", path, "-c", "ctr", "-o", out / "report")


def small_files(out: Path, count: int = 3000) -> None:
    log = generate(SHAPES["ratings"], 200 * count)
    for place, write in {
        "part-{number:05}.parquet": pl.DataFrame.write_parquet,
        "day={day}/hour={hour}/part-0.parquet": pl.DataFrame.write_parquet,
        "part-{number:05}.csv": pl.DataFrame.write_csv,
        "part-{number:05}.jsonl": pl.DataFrame.write_ndjson,
    }.items():
        many, one = Path(tempfile.mkdtemp(dir=out)), out / f"log{Path(place).suffix}"
        write(log, one)
        for number, rows in enumerate(log.iter_slices(200)):
            path = many / place.format(number=number, day=number // 24, hour=number % 24)
            path.parent.mkdir(parents=True, exist_ok=True)
            write(rows, path)
        own, base = in_turns(*(audit([data], out / "report", "4GB") for data in (many, one)))
        show(f"{count:,} {'hive ' * ('=' in place)}{one.suffix} files ÷ one", own, base)
        print(f"{'':<34} {(own.seconds - base.seconds) / count * 1e3:.2f} ms a file", flush=True)


def billion(out: Path) -> None:
    files = parts(100)
    [small] = in_turns(audit([log_file("ratings", 20_000_000)], out, "5GB"))
    large = cost(audit(files, out, "5GB"))
    events = json.loads((out / "alerts.json").read_text())["stats"]["raw"]["events"]
    ratio = (large.seconds / events) / (small.seconds / 20_000_000)
    print(f"{events:,} events: time per event {ratio:.2f}× that of 20M  ({large}; against {small})")


def spark(out: Path) -> None:
    report = splitaudit("report", log_file("ratings", 20_000_000), "--config", "gts", "--out")
    local = [*report, out / "local"]
    cost(local)  # Fills the caches of files and chart scripts.
    there, here = in_turns(
        [*report, out / "spark", "--spark-master", "local[2]"], local, warm_up=False
    )
    if findings(out / "spark") != findings(out / "local"):
        raise SystemExit("The audits on Spark and on the local engine differ.")
    # Java and its workers are not waited for, so their memory is unknown.
    times = f"{there.seconds:.1f} s; against {here.seconds:.2f} s"
    print(f"{'20M on Spark ÷ local':<34} time {there.seconds / here.seconds:5.2f}×  ({times})")


if __name__ == "__main__":
    benchmarks = {
        "capped": capped,
        "billion": billion,
        "wide": wide,
        "files": small_files,
        "spark": spark,
    }
    if not set(names := sys.argv[1:] or ["capped"]) <= benchmarks.keys():
        raise SystemExit(__doc__)
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            benchmarks[name](Path(scratch))
