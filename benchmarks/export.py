"""`split` to Parquet against RePlay's Polars back end: the same filter, time cuts and five files.

SPLITAUDIT_PEERS_PYTHON names the Python of an environment that has replay-rec.
"""

import os
import tempfile
from pathlib import Path

from benchmarks.harness import in_turns, show, splitaudit
from benchmarks.logs import log_file

_CONFIG = """
preprocess: [{step: core, users: 5, items: 5}]
split: {strategy: global_time, quantile: 0.9, validation: by_time, target: all}
"""
_REPLAY = """
import polars, sys
from replay.preprocessing.filters import InteractionEntriesFilter
from replay.splitters import TimeSplitter

log = polars.read_parquet(sys.argv[1])
past = InteractionEntriesFilter(min_inter_per_user=5, min_inter_per_item=5).transform(log)
for holdout in ("test", "validation"):
    past, future = TimeSplitter(0.1, query_column="user_id").split(past)
    future.write_parquet(f"{sys.argv[2]}/{holdout}_target.parquet")
    given = past.join(future, on="user_id", how="semi", maintain_order="left")
    given.write_parquet(f"{sys.argv[2]}/{holdout}_input.parquet")
past.write_parquet(f"{sys.argv[2]}/train.parquet")
"""


def main() -> None:
    if not (python := os.environ.get("SPLITAUDIT_PEERS_PYTHON")):
        raise SystemExit("Set SPLITAUDIT_PEERS_PYTHON to a Python that has replay-rec.")
    log = log_file("ratings", 20_000_000)
    with tempfile.TemporaryDirectory() as scratch:
        config = Path(scratch, "config.yaml")
        config.write_text(_CONFIG)
        ours = splitaudit("split", log, "-c", config, "-o", Path(scratch, "ours"), "--force")
        show(
            "split against RePlay, ratings 20M",
            *in_turns(ours, [python, "-c", _REPLAY, log, scratch]),
        )


if __name__ == "__main__":
    main()
