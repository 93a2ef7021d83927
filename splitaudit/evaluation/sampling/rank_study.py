"""The study of users' own ranks, which needs no model and no draw."""

import numpy as np

from splitaudit.errors import ConfigError
from splitaudit.evaluation.sampling.answer import answer
from splitaudit.evaluation.sampling.checks import leaderboard_findings
from splitaudit.evaluation.sampling.closed_form import SampledRanks
from splitaudit.evaluation.sampling.model_study import Outcome
from splitaudit.evaluation.sampling.options import SamplingOptions
from splitaudit.evaluation.sampling.rank_files import TrueRanks
from splitaudit.evaluation.sampling.results import Expectation, Setup, Skipped
from splitaudit.evaluation.sampling.samplers import FULL, Scheme, schemes_of
from splitaudit.evaluation.sampling.scenarios import leaderboards
from splitaudit.log.arrays import Array

USUAL_CUTOFF = 10
_SQUARE = "square"  # Of the main metric, whose mean gives its variance over draws.


def study_ranks(file: TrueRanks, items: int, options: SamplingOptions, seed: int) -> Outcome:
    if options.sampler != "random":
        raise ConfigError(
            f"sampling.sampler is {options.sampler}, but the closed form for --ranks holds only "
            "for random. Remove one of them."
        )
    main, gains = f"NDCG@{options.k}", _gains(options.k)
    schemes = schemes_of([FULL.sampler, "random"], sorted({*options.sizes, options.n}))
    ranks, at = np.unique(file.ranks, return_inverse=True)
    with_square = gains | {_SQUARE: gains[main] ** 2}
    tables = [_metrics(ranks, items, n, options.replacement, with_square) for _, n in schemes]
    squares = [table.pop(_SQUARE) for table in tables]
    expected = [
        Expectation(
            metric=metric,
            n=n,
            values=dict(zip(file.models, table[metric][at].mean(0), strict=True)),
        )
        for metric in tables[0]
        for (_, n), table in zip(schemes, tables, strict=True)
    ]
    rows = len(file.ranks)
    setup = Setup(
        kind="ranks",
        users=rows,
        population=rows,
        items=items,
        positives=rows,
        models=file.models,
        k=options.k,
    )
    skipped = [
        Skipped(
            what="the other samplers and the four measures",
            reason="They need every item's rank. Give a log, and models or `--predictions`.",
        )
    ]
    if len(file.models) == 1:
        skipped.append(Skipped(what="the leaderboard", reason="The file holds one model."))
        return Outcome({}, setup=setup, closed_form=expected, skipped=skipped)
    scores = np.stack([table[main][at] for table in tables])
    variances = np.stack([square[at] for square in squares]) - scores**2
    found = answer(
        scores,
        schemes,
        file.models,
        Scheme("random", options.n),
        seed,
        items=items,
        own=file.models,
        deviations=np.sqrt(variances.clip(0)),
    )
    scenarios = leaderboards(scores, schemes, file.models)
    findings = leaderboard_findings(found, setup)
    return Outcome(findings, found, setup, scenarios, expected, skipped=skipped)


def _gains(k: int) -> dict[str, Array]:
    """Each metric at the ranks from 1, as far as any of them is above 0."""
    rank = np.arange(1, max(k, USUAL_CUTOFF) + 1)
    ndcg = {f"NDCG@{cutoff}": (rank <= cutoff) / np.log2(rank + 1) for cutoff in (k, USUAL_CUTOFF)}
    return ndcg | {f"Recall@{USUAL_CUTOFF}": (rank <= USUAL_CUTOFF) * 1.0}


def _metrics(
    ranks: Array, items: int, n: int | None, replacement: bool, gains: dict[str, Array]
) -> dict[str, Array]:
    """Each metric at each true rank: expected against n negatives, or else exact."""
    table = np.stack(list(gains.values()))
    if n is None:
        exact = np.pad(table, [(0, 0), (0, 1)]).take(ranks - 1, axis=1, mode="clip")
        return dict(zip(gains, exact, strict=True)) | {"MRR": 1 / ranks}
    sampled = SampledRanks(ranks, items, n, replacement)
    return dict(zip(gains, sampled.expected(table).T, strict=True)) | {
        "MRR": sampled.reciprocal_rank()
    }
