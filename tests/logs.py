"""Small logs for tests: written out by hand, or drawn by Hypothesis."""

import polars as pl
from hypothesis import strategies as st

from splitaudit.config.schema import Config
from splitaudit.pipeline.auditor import Auditor
from splitaudit.pipeline.prepare import Loaded, open_source

START = 1_700_006_400  # A midnight.
DAY = 86_400


def table(rows, **columns):
    """(user, item, day) rows as a table with times in epoch seconds."""
    users, items, days = zip(*rows, strict=True)
    times = [START + round(day * DAY) for day in days]
    return pl.DataFrame({"user_id": users, "item_id": items, "timestamp": times, **columns})


def log(**histories):
    """`log(ann="tea@1 jam@2")`: each user's items, with the day of each."""
    events = [(user, *event.split("@")) for user, own in histories.items() for event in own.split()]
    return table([(user, item, float(day)) for user, item, day in events])


def tie_heavy_logs(max_size=60):
    """Few users, items and days, in any order, so that ties, repeats and duplicates abound."""
    event = st.tuples(st.integers(1, 7), st.integers(1, 9), st.integers(0, 12))
    return st.lists(event, min_size=1, max_size=max_size).map(table)


def study(data, /, files=None, engine=None, **config):
    config = Config.model_validate(config)
    return Loaded(open_source(data, [config], files), engine).pipeline(config)


def audit(data, /, files=None, engine=None, **config):
    return Auditor().examine(study(data, files, engine, **config)).audit
