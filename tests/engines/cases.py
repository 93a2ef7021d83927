"""The configs on which all engines must agree."""

import numpy as np
import polars as pl

import splitaudit
from splitaudit.config.schema import Config
from splitaudit.pipeline.auditor import Auditor
from splitaudit.pipeline.prepare import Loaded, open_source
from splitaudit.preprocessing.core import EARLY_ROUNDS, Core
from splitaudit.progress import listening

CORE = {"step": "core", "users": 3, "items": 3, "drop_consecutive_repeats": True}
SPLITS = [
    {"strategy": "global_time", "target": "successive", "cold_items": "drop"},
    {"strategy": "leave_one_out", "validation": "none"},
    {"strategy": "user_ratio", "order": "random"},
    {"strategy": "user_holdout"},
    {"strategy": "item_holdout"},
    {"strategy": "random"},
    {"strategy": "k_fold", "folds": 2},
    {"strategy": "time_slices", "window": "30d", "test_period": "5d", "validation": "none"},
    {"strategy": "replay", "folds": 2, "test_period": "7d", "refit": True},
]
STEPS = [
    {"step": "filter", "column": "rating", "in": [2, 3, 4, 5]},
    {"step": "time_range", "from": "2023-11-17"},
    {"step": "drop_duplicates"},
    {"step": "drop_heavy_users", "quantile": 0.99},
    {"step": "sample_users", "share": 0.9},
    {"step": "shuffle_ties"},
    {"step": "drop_consecutive_repeats"},
    {"step": "drop_repeats"},
    {"step": "sessionize", "gap": "7d"},
    CORE,
]
CONFIGS = {split["strategy"]: {"preprocess": [CORE], "split": split} for split in SPLITS}
CONFIGS["every_step"] = {"preprocess": STEPS}
IN_BASKETS = {
    "data": {"basket": "rating"},
    "preprocess": [{"step": "shuffle_ties"}],
    "split": {"strategy": "global_time", "target": "successive", "refit": True},
}
COMPARED = ["global_time", "leave_one_out"]


class Audits:
    """Loads once, and gives all that an audit says under a config but for its running time."""

    def __init__(self, data, engine, configs=CONFIGS):
        self._configs = {name: Config.model_validate(config) for name, config in configs.items()}
        self.loaded = Loaded(open_source(data, [*self._configs.values()]), engine)
        self._auditor = Auditor()

    def __getitem__(self, name):
        study = self.loaded.pipeline(self._configs[name])
        return self._auditor.examine(study).audit.model_dump(exclude={"run"})


def compared(data, **where):
    configs = {name: {"split": {"strategy": name, "validation": "none"}} for name in COMPARED}
    comparison = splitaudit.compare(data, configs, **where).comparison
    return comparison.advice, [s.audit.model_dump(exclude={"run"}) for s in comparison.splits]


def assert_a_chain_comes_apart(engine):
    """Each user of the chain falls a round after the one before, and the crowd stays."""
    chain = [(user, user + step) for user in range(200) for step in (0, 1, 0, 1, 0)]
    chain[-4] = chain[-2] = (199, 1000)
    crowd = [(user, 1000 + item) for user in range(1000, 1200) for item in range(10)]
    rows = pl.DataFrame(chain + crowd, ["user", "item"], orient="row")
    rows = rows.with_columns(
        time=np.arange(3000), label=np.arange(3000) % 7 > 0, event=pl.lit("view")
    )
    log, passes = engine.load(open_source(rows, [Config()])), []

    with listening(passes.append):
        outcome = Core(users=5, items=5).apply(log, 0)

    assert outcome.lost == {
        "consecutive repeat": 0,
        "user with under 5 events": 400,
        "item with under 5 events": 600,
    }
    assert sorted(outcome.log.frame().select("user", "item").rows()) == crowd
    assert len(passes) <= 1 + EARLY_ROUNDS
