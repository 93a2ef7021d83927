"""A log with 50 features, and checks that declare one of them."""

from contextlib import contextmanager

import numpy as np
import polars as pl

from splitaudit import Holdout, Profile, Share, check
from tests.commands import checks_restored
from tests.logs import DAY, START

FEATURES = [f"f{number}" for number in range(50)]
REORDERED = {
    "preprocess": [{"step": "shuffle_ties"}, {"step": "sessionize", "gap": "20d"}],
    "split": {"strategy": "leave_one_out", "validation": "none"},
}


def wide_log(size=600):
    """Every seventh item costs 99.9, and the others 9. Half of the times are ties."""
    rng = np.random.default_rng(3)
    items = rng.integers(0, 40, size)
    return pl.DataFrame(
        {
            "user_id": rng.integers(0, 30, size),
            "item_id": items,
            "timestamp": START + rng.integers(0, 20, size) * DAY,
            "price": np.where(items % 7 == 0, 99.9, 9),
            **{name: rng.random(size) for name in FEATURES},
        }
    )


def add_check(name, subject, measure, **options):
    def function(subject):
        """Whatever it finds.

        ## Why it matters
        It does.

        ## How to fix
        Mend it.
        """
        return measure(subject)

    function.__name__, function.__annotations__ = name, {"subject": subject}
    check(**options)(function)


@contextmanager
def price_checks():
    """Two checks count dear events and targets, and a third declares every feature."""

    def dear_events(log):
        return Share(log.log.summarise(lambda e: (e.column("price") > 50).sum()), log.events)

    def dear_targets(holdout):
        return holdout.share_of_targets(lambda targets: targets.column("price") > 50)

    with checks_restored():
        add_check("dear_events", Profile, dear_events, columns=["price"])
        add_check("dear_targets", Holdout, dear_targets, columns=["price"])
        add_check("features", Profile, lambda _: Share(0, 1), columns=FEATURES)
        yield


def assert_prices_follow_their_events(examined):
    audit, (train, targets) = examined.audit, (examined.split.train, examined.split.target("test"))
    dear = [(log.frame()["item"] % 7 == 0).sum() for log in (train, targets)]

    assert audit.check("dear-targets").count == dear[1] > 0
    assert audit.check("dear-events").count == sum(dear)
