"""The whole grid of `sampling` on a generated matrix of KuaiRec's size, against a plain loop.

    python -m benchmarks.sampling [SHARE]

SHARE takes only that share of the users, for a quick look.
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import kendalltau

from benchmarks.harness import cost, splitaudit
from splitaudit.evaluation.models.registry import DEFAULT
from splitaudit.studies.sampling.result import SamplingAudit

USERS, ITEMS, POSITIVES = 1411, 3327, 0.05
MODELS = DEFAULT  # Seven, and the same whichever extras are installed.
DISCOUNTS = 1 / np.log2(np.arange(100) + 2)


def write_matrices(folder: Path, users: int) -> np.ndarray:
    """The small matrix, and a big one with other users and items. Returns the positives."""
    random, shape = np.random.default_rng(0), (2 * users, 2 * ITEMS)
    tastes = random.normal(size=(shape[0], 8)) @ random.normal(size=(8, shape[1]))
    liking = tastes / 3 + 0.6 * random.normal(size=shape[1]) + 0.5 * random.normal(size=shape)
    ratio = 2 * np.exp((liking - np.quantile(liking[:users, :ITEMS], 1 - POSITIVES)) / 2)
    small = np.zeros(shape, dtype=bool)
    small[:users, :ITEMS] = True
    lot = random.random(shape)
    for name, cells in {"small": small & (lot < 0.996), "big": ~small & (lot < 0.16)}.items():
        user, item = cells.nonzero()
        times = 1.594e9 + random.random(len(user)) * 5e6
        rows = {"user_id": user, "video_id": item, "timestamp": times, "watch_ratio": ratio[cells]}
        pl.DataFrame(rows).write_csv(folder / f"{name}_matrix.csv", float_precision=3)
    return ratio[:users, :ITEMS] > 2


def plain_loop(positive: np.ndarray, n: int = 100) -> float:
    """Seconds for one scenario, a user at a time. Scores and references are given to it."""
    random = np.random.default_rng(0)
    scores = random.random((len(MODELS), *positive.shape), dtype=np.float32)
    references = random.random((len(positive), 3, len(MODELS)))
    weights, found = positive.sum(0) + 1.0, []
    began = time.perf_counter()
    for user, own in enumerate(positive):
        liked, pool = np.flatnonzero(own), np.flatnonzero(~own)
        drawn = random.choice(pool, n, replace=False, p=weights[pool] / weights[pool].sum())
        listed, ideal = np.concatenate([liked, drawn]), DISCOUNTS[: max(len(liked), 1)].sum()
        hits = [np.argsort(-model[user, listed])[:100] < len(liked) for model in scores]
        x = np.round([hit @ DISCOUNTS[: len(hit)] / ideal for hit in hits], 4)
        ties = (x[:, None] == x).sum() - len(x)
        found.append([ties, *(kendalltau(x, other).statistic for other in references[user])])
    return time.perf_counter() - began


def directions(audit: SamplingAudit) -> dict[str, bool]:
    sizes, loggers = audit.config["sampling"]["sizes"], audit.config["sampling"]["loggers"]
    fidelity = [audit.scenario("random", n).fidelity.value for n in sizes]
    full = [[s for s in audit.scenarios if (s.logger, s.sampler) == (x, "full")] for x in loggers]
    return {
        "fidelity rises with n": fidelity == sorted(fidelity),
        "full loses predictive power": all(
            own[-1].predictive_power.high < own[3].predictive_power.low < 1 for own in full
        ),
        "full loses resolution": all(own[-1].tie_rate.low > own[0].tie_rate.high for own in full),
    }


def main(share: float = 1) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, models = Path(scratch), f"sampling.models=[{', '.join(MODELS)}]"
        positive = write_matrices(folder, round(USERS * share))
        grid = cost(splitaudit("sampling", folder, "-c", "kuairec", "--set", models, "-o", folder))
        audit = SamplingAudit.model_validate_json((folder / "sampling.json").read_bytes())
    with warnings.catch_warnings(action="ignore"):
        plain = plain_loop(positive)
    # At sparsity 0 the loggers give the same log, which is evaluated once.
    distinct = len({(s.sparsity and s.logger, s.sparsity, s.sampler, s.n) for s in audit.scenarios})
    each = grid.seconds / distinct
    print(f"{len(audit.scenarios):,} scenarios, {distinct:,} distinct, from CSV to report: {grid}")
    print(f"a scenario: {each * 1000:.1f} ms, against {plain * 1000:,.0f} ms: {plain / each:.0f}×")
    for name, holds in directions(audit).items():
        print(f"{name}: {'yes' if holds else 'NO'}")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
