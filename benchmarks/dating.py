"""`report` on a split that is dated by structure, against a plain `report` of the same rows.

    python -m benchmarks.dating [EVENTS [SHAPE ...]]

The split is cut in time, renumbered and stripped of its times. It is dated once whole, and once
without the targets on cold items and one target in a hundred, which takes deduction.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.harness import in_turns, show, splitaudit
from benchmarks.logs import log_file


def write_splits(log: Path, folder: Path) -> None:
    """Writes the folders `whole` and `thinned`."""
    ids = [pl.col(name).hash(1).rank("dense") for name in ("user_id", "item_id")]
    past = pl.col("timestamp") <= pl.col("timestamp").quantile(0.9, "lower")
    rows = pl.read_parquet(log).select(*ids, past=past)
    train, test = rows.filter("past").drop("past"), rows.filter(~pl.col("past")).drop("past")
    warm = test.join(train, on="item_id", how="semi", maintain_order="left")
    for name, targets in (
        ("whole", test),
        ("thinned", warm.filter(pl.int_range(pl.len()) % 100 > 0)),
    ):
        train.write_parquet(folder / name / "train.parquet", mkdir=True)
        targets.write_parquet(folder / name / "test.parquet")


def main(events: str = "10000000", *shapes: str) -> None:
    for shape in shapes or ["ratings", "shop"]:
        log = log_file(shape, int(events))
        with TemporaryDirectory() as scratch:
            folder, out = Path(scratch), ["--out", Path(scratch, "out")]
            write_splits(log, folder)
            plain = splitaudit("report", log, "-c", "gts", *out)
            whole, thinned = (
                splitaudit("report", log, folder / n, *out) for n in ("whole", "thinned")
            )
            report, *dated = in_turns(plain, whole, thinned)
            show(f"dating, {shape}", dated[0], report)
            show(f"dating, {shape}, rows left out", dated[1], report)


if __name__ == "__main__":
    main(*sys.argv[1:])
