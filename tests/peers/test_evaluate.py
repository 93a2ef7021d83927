import json

import polars as pl
import pytest

from tests.evaluate.splits import TEST, evaluate, impressions, lists, long, values

pytestmark = pytest.mark.extras


def test_metrics_agree_with_rectools_and_scikit_learn(run_elsewhere, tmp_path):
    listed = long(lists()).filter(pl.col("user_id") % 7 > 0, pl.col("rank") < 4 + pl.col("user_id"))
    train, rows = impressions()
    rows = rows.with_columns(chance=pl.col("chance").replace({0.01: 0, 0.5: 1}))  # To be clipped.
    for name, table in {"lists": listed, "targets": TEST, "rows": rows}.items():
        table.write_parquet(tmp_path / f"{name}.parquet")

    run_elsewhere("SPLITAUDIT_PEERS_PYTHON", "their_metrics.py", tmp_path)

    ours = values(evaluate({"m": listed}, k=[1, 10]))
    for metric in ("auc", "rmse"):
        ours |= values(evaluate(None, train, rows, scores={"m": "chance"}, metric=metric))
    del ours["calibration"]
    assert ours == pytest.approx(json.loads((tmp_path / "theirs.json").read_text()), rel=1e-8)
