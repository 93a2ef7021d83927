"""Results are never saved over what they were made from."""

import numpy as np
import polars as pl
import pytest

import splitaudit
from splitaudit.exporting.output import OutputError

USERS, ITEMS = np.random.default_rng(0).integers(40, size=(2, 600))
LOG = pl.DataFrame({"user": USERS, "item": ITEMS, "ts": np.arange(600) * 3600 + 1700000000})


@pytest.mark.parametrize(
    ("command", "config", "name"),
    [
        ("report", "loo", "alerts.json"),
        ("compare", ["loo", "gts"], "compare.json"),
        ("impact", {"extends": "loo", "impact": {"models": ["popularity"]}}, "impact.json"),
    ],
)
def test_save_spares_an_input_of_the_same_name(tmp_path, command, config, name):
    LOG.write_ndjson(tmp_path / name)
    result = getattr(splitaudit, command)(tmp_path / name, config)
    with pytest.raises(OutputError, match="is an input"):
        result.save(tmp_path)
    assert pl.read_ndjson(tmp_path / name).equals(LOG)


def test_negatives_are_not_exported_over_the_log(tmp_path, monkeypatch):
    LOG.write_csv(tmp_path / "log.csv")
    monkeypatch.chdir(tmp_path)
    result = splitaudit.sampling("*.csv", "loo")
    monkeypatch.chdir(tmp_path.parent)
    with pytest.raises(OutputError, match="is an input"):
        result.save(tmp_path / "out", export=tmp_path / "log.csv")
    assert pl.read_csv(tmp_path / "log.csv").equals(LOG)
