"""`report` and `compare` against the floor.

python -m benchmarks.report [GROUP...] [--scale 0.1] [--runs 3] [--seed 0]
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from benchmarks.harness import Command, Cost, cost, floor, in_turns, show, splitaudit
from benchmarks.logs import SHAPES, log_file, with_chain

HEADLINE = [("ratings", 20), ("shop", 10), ("music", 10), ("ratings", 1)]
SINGLE_SPLITS = ["gts", "loo", "user_ratio", "user_holdout", "random"]
FOLDS = {"k_fold": "split.folds", "replay": "split.folds"}
_IN_PYTHON = "import splitaudit, sys; splitaudit.report(sys.argv[1], 'gts').save(sys.argv[2])"


@dataclass(frozen=True)
class Bench:
    out: Path
    scale: float
    runs: int
    seed: int

    def log(self, shape: str, millions: int, **form: str) -> Path:
        return log_file(shape, int(millions * 1e6 * self.scale), seed=self.seed, **form)

    def report(self, *arguments: object) -> Command:
        return splitaudit("report", *arguments, "--out", self.out / "report")

    def against_floor(self, name: str, log: Path, command: Command | None = None) -> None:
        command = command or self.report(log, "--config", "gts")
        show(name, *in_turns(command, floor(log), runs=self.runs))


def headline(bench: Bench) -> None:
    for shape, millions in HEADLINE:
        bench.against_floor(f"{shape}, {millions}M", bench.log(shape, millions))


def python(bench: Bench) -> None:
    for millions in (20, 1):
        log = bench.log("ratings", millions)
        command = [sys.executable, "-c", _IN_PYTHON, log, bench.out / "report"]
        bench.against_floor(f"ratings, {millions}M, in Python", log, command)


def forms(bench: Bench) -> None:
    for order in ("user", "random"):
        bench.against_floor(f"ratings, 20M, {order} order", bench.log("ratings", 20, order=order))
    for shape, millions in HEADLINE[:2]:
        bench.against_floor(f"{shape}, {millions}M, CSV", bench.log(shape, millions, suffix="csv"))


def shapes(bench: Bench) -> None:
    for shape in [name for name in SHAPES if name not in dict(HEADLINE)]:
        bench.against_floor(f"{shape}, 10M", bench.log(shape, 10))


def strategies(bench: Bench) -> None:
    log = bench.log("ratings", 20)
    commands = [bench.report(log, "--config", preset) for preset in SINGLE_SPLITS]
    base, *costs = in_turns(floor(log), *commands, runs=bench.runs)
    for preset, own in zip(SINGLE_SPLITS, costs, strict=True):
        show(preset, own, base)


def folds(bench: Bench) -> None:
    """What one more fold or compared split adds."""
    log = bench.log("ratings", 20)

    def extra(name: str, fewer: Command, more: Command, added: int) -> None:
        base, less, most = in_turns(floor(log), fewer, more, runs=bench.runs)
        show(name, Cost((most.seconds - less.seconds) / added, most.bytes), base)

    for preset, key in FOLDS.items():
        three, six = (bench.report(log, "-c", preset, "--set", f"{key}={n}") for n in (3, 6))
        extra(f"each further {preset} fold", three, six, 3)
    slices = ("-c", "time_slices", "--set", "split.test_period=30d", "--set")
    four, eight = (bench.report(log, *slices, f"split.window={days}d") for days in (500, 250))
    extra("each further time slice", four, eight, 4)
    presets = [word for preset in SINGLE_SPLITS for word in ("-c", preset)]
    compared = splitaudit("compare", log, *presets, "--out", bench.out / "compare")
    extra("each further compared split", bench.report(log, "-c", "gts"), compared, 4)


def supplied(bench: Bench) -> None:
    """The cost per row of a split in five files, against that of the log that it came from."""
    log, folder = bench.log("ratings", 20), bench.out / "split"
    cost(splitaudit("split", log, "--config", "gts", "--out", folder))
    (folder / "manifest.json").unlink()  # As if another tool had made it.
    own, base = in_turns(bench.report(folder), bench.report(log, "-c", "gts"), runs=bench.runs)
    more = _rows(folder / "*.parquet") / _rows(log)
    show("supplied split, per row of a log", Cost(own.seconds / more, own.bytes / more), base)


def segments(bench: Bench) -> None:
    """The audit with two segments, against that of the same file without."""
    values = {"device": ["ios", "android", "web"], "country": [f"C{n}" for n in range(40)]}
    columns = {
        name: pl.lit(pl.Series(own)).gather(pl.col("user_id").hash() % len(own))
        for name, own in values.items()
    }
    for shape in ("shop", "ratings"):
        log = bench.out / f"{shape}.parquet"
        pl.read_parquet(bench.log(shape, 10)).with_columns(**columns).write_parquet(log)
        plain = bench.report(log, "-c", "gts")
        named = [*plain, "--set", "data.segments=[device, country]"]
        show(f"two segments, {shape}, 10M", *in_turns(named, plain, runs=bench.runs))


def chain(bench: Bench) -> None:
    """A core that drops one of 10,000 users in each round, against the log without them."""
    log, chained = bench.log("ratings", 1), bench.out / "chain.parquet"
    with_chain(pl.read_parquet(log), int(10_000 * bench.scale)).write_parquet(chained)
    commands = (bench.report(own, "-c", "gts") for own in (chained, log))
    show("a core of 10,000 rounds", *in_turns(*commands, runs=bench.runs))


def growth(bench: Bench) -> None:
    small, large = (bench.report(bench.log("ratings", n), "-c", "gts") for n in (5, 50))
    show("50M events against 5M", *in_turns(large, small, runs=bench.runs))


def _rows(files: Path) -> int:
    return pl.scan_parquet(files).select(pl.len()).collect().item()


_GROUPS = (headline, python, forms, shapes, strategies, folds, supplied, segments, chain, growth)
GROUPS: dict[str, Callable[[Bench], None]] = {group.__name__: group for group in _GROUPS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; by default all")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of every log")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as out:
        bench = Bench(Path(out), arguments.scale, arguments.runs, arguments.seed)
        for group in arguments.groups or GROUPS:
            GROUPS[group](bench)


if __name__ == "__main__":
    main()
