"""The three splits of Amazon Beauty that SplitLight publishes, row for row."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.logs import study

BY_TIME = {"strategy": "global_time", "quantile": 0.9, "min_train_events": 2}
PUBLISHED = {
    "loo": {"strategy": "leave_one_out", "cold_items": "drop"},
    "gts-last": BY_TIME | {"target": "last", "cold_items": "drop_before_targets"},
    "gts-all": BY_TIME | {"target": "all"},
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_rows_are_the_published_ones_and_in_time_order(data, name):
    [split] = study(data / "beauty/log.csv", split=PUBLISHED[name]).splits()
    assert len(split.subsets) == 5
    for subset, log in split.subsets.items():
        ours = log.frame().select(user_id="user", item_id="item", timestamp="time")
        theirs = pl.read_csv(data / f"beauty/{name}/{subset}.csv")
        assert_frame_equal(ours, theirs, check_row_order=False, check_dtypes=False)
        assert ours.select((pl.col("timestamp").diff().over("user_id") >= 0).all()).item()
