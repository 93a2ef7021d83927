import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from splitaudit.data.schema import declared_key
from splitaudit.engines.partitioning import hash_partition


@pytest.mark.parametrize("partitions", [2, 200], ids=["large pieces", "small pieces"])
@pytest.mark.parametrize("users", [pl.Int64, pl.String])
@pytest.mark.parametrize("further", [False, True])
def test_pieces_hold_every_row_once_and_a_users_rows_together_in_order(partitions, users, further):
    draws = np.random.default_rng(0).integers(5000, size=(3, 70_000))
    batch = pl.DataFrame(dict(zip(("user", "item", "time"), draws, strict=True)))
    batch = batch.cast({"user": users}).with_row_index("row")
    if further:
        batch = batch.with_columns(
            (pl.col("time") / 7).alias(declared_key("price")),
            pl.col("item").cast(pl.String).cast(pl.Categorical).alias(declared_key("brand")),
        )

    pieces = hash_partition(batch, partitions)

    assert len(pieces) == partitions
    assert all(len(piece) and piece["row"].is_sorted() for piece in pieces)
    assert sum(piece["user"].n_unique() for piece in pieces) == batch["user"].n_unique()
    assert_frame_equal(pl.concat(pieces).sort("row"), batch, check_column_order=False)
