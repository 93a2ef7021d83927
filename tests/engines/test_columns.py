"""A check gets the columns that it declares, and no other pass pays for them."""

from collections import Counter

import polars as pl
import pytest

import splitaudit
from splitaudit import Profile, Role, Share
from splitaudit.engines import disk
from splitaudit.engines.budget import Budget
from splitaudit.engines.local import Local
from splitaudit.errors import ConfigError, InputError
from splitaudit.pipeline.auditor import Auditor
from splitaudit.reading.conversion import Conversion
from tests.commands import checks_restored
from tests.engines.declared import (
    FEATURES,
    REORDERED,
    add_check,
    assert_prices_follow_their_events,
    price_checks,
    wide_log,
)
from tests.logs import audit, study

LOG = wide_log()
ON_DISK = Budget(cap=10**9, held=1, working=10**9)


@pytest.fixture
def prices():
    with price_checks():
        yield


@pytest.fixture
def own_checks():
    with checks_restored():
        yield


@pytest.mark.parametrize("budget", [None, ON_DISK])
def test_values_stay_with_their_events_through_every_reordering(prices, tmp_path, budget):
    LOG[:300].write_csv(tmp_path / "a.csv")
    LOG[300:].write_parquet(tmp_path / "b.parquet")
    made = study(tmp_path, engine=Local(budget, shard_events=100), **REORDERED)

    assert_prices_follow_their_events(Auditor().examine(made))


@pytest.mark.parametrize("format", ["parquet", "csv", "recbole"])
def test_exports_and_supplied_splits_have_their_columns_too(prices, tmp_path, format):
    splitaudit.split(LOG, REORDERED, out=tmp_path / "out", format=format)
    files = {"train": LOG[:500], "test_target": LOG[500:]}

    for made in (study(tmp_path / "out"), study(None, files)):
        examined = Auditor().examine(made)
        targets = examined.split.target("test").frame()
        assert examined.audit.check("dear-targets").count == (targets["item"] % 7 == 0).sum() > 0


def test_the_table_of_targets_has_the_flag_of_a_check_with_columns(prices):
    targets = splitaudit.report(LOG, REORDERED).targets()

    assert targets["dear-targets"].equals(targets["item"] % 7 == 0, check_names=False)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "2", ""], [1, 2, None]),
        (["1", "n/a", "9.90"], [1.0, None, 9.9]),
        (["2,5", "1e-05", "3"], [2.5, 1e-5, 3.0]),
        (["1", "2", "007"], ["1", "2", "007"]),
        (["1", "2.50", "free"], ["1", "2.50", "free"]),
        (["1", "2", str(2**64)], ["1", "2", str(2**64)]),
    ],
)
def test_text_gets_the_type_that_fits_every_file(own_checks, tmp_path, cells, values):
    for number, cell in enumerate(cells):
        (tmp_path / f"{number}.tsv").write_text(f"user\titem\tts\tx\n{number}\t1\t1\t{cell}\n")
    seen = {}

    def collect(profile):
        pairs = profile.log.each(lambda e: zip(e.row, e.column("x"), strict=True))
        seen.update(pair for shard in pairs for pair in shard)
        return Share(0, 1)

    add_check("collect", Profile, collect, columns=["x"])
    audit(tmp_path, engine=Local(shard_events=1))

    assert [repr(seen[row]) for row in range(3)] == [*map(repr, values)]


def test_stored_text_stays_text(own_checks):
    def fives(log):
        return Share(log.log.summarise(lambda e: (e.column("zip") == "5").sum()), log.events)

    add_check("fives", Profile, fives, columns=["zip"])

    assert audit(LOG.with_columns(zip=pl.lit("5"))).check("fives").value == 1


def test_a_role_is_found_under_any_name_and_a_missing_one_skips_the_check(own_checks):
    def stars(log):
        return Share(log.log.summarise(lambda e: (e.column(Role.RATING) > 4).sum()), log.events)

    add_check("five_stars", Profile, stars, columns=[Role.RATING])
    ignored = audit(LOG.with_columns(rating=5), data={"rating": "none"}).check("five-stars")

    assert audit(LOG.with_columns(stars=5)).check("five-stars").value == 1
    assert (ignored.status, ignored.message) == (
        "skipped",
        "The data has no rating column (data.rating).",
    )


def test_a_column_that_a_file_lacks_skips_the_check_but_stops_a_step(prices):
    found = audit(None, {"train": LOG[:500], "test_target": LOG[500:].drop("price")})

    assert found.check("dear-targets").status == "skipped"
    assert "no column 'price'" in found.check("dear-targets").message
    with pytest.raises(InputError, match="'price'"):
        audit(LOG.drop("price"), preprocess=[{"step": "filter", "column": "price", "min": 1}])


def test_a_column_that_only_another_check_declared_is_refused(prices):
    add_check("sly", Profile, lambda log: log.log.summarise(lambda e: e.column("price")))

    with pytest.raises(ConfigError, match=r'sly .*@check\(columns=\["price"\]\)'):
        audit(LOG)


def test_declaring_columns_changes_no_fingerprint(tmp_path):
    LOG.write_csv(tmp_path / "log.csv")
    config = {"preprocess": [{"step": "filter", "column": "price", "min": 10}]}
    plain = audit(tmp_path / "log.csv", **config)
    with price_checks():
        declared = audit(tmp_path / "log.csv", **config)

    assert declared.inputs == plain.inputs
    assert declared.check("dear-events").value == 1


def test_only_the_columns_of_checks_that_will_run_are_read(prices):
    def read(**config):
        [part] = study(LOG, **config).source.parts
        assert isinstance(part.batches, Conversion)
        return set(part.batches.columns) - {"user_id", "item_id", "timestamp"}

    off = {"features": "off", "dear-events": "off"}
    assert read() == {"price", *FEATURES}
    assert read(checks=off, **REORDERED) == {"price"}
    assert read(checks=off) == set()


def test_no_pass_loads_or_rewrites_a_column_that_is_not_its_own(prices, monkeypatch):
    stored, loaded = Counter(), Counter()
    store, load = disk.StoredColumn.of, disk.StoredColumn.load

    def storing(column, file):
        stored[getattr(column, "name", "")] += 1
        return store(column, file)

    def loading(self):
        column = load(self)
        loaded[getattr(column, "name", "")] += 1
        return column

    monkeypatch.setattr(disk.StoredColumn, "of", storing)
    monkeypatch.setattr(disk.StoredColumn, "load", loading)
    audit(LOG, engine=Local(ON_DISK, threads=1), **REORDERED)

    assert {stored[f"declared:{name}"] for name in ("price", *FEATURES)} == {1}
    # Once each for the raw log, the prepared log and the targets.
    assert {k: n for k, n in loaded.items() if "declared" in k} == {"declared:price": 3}
