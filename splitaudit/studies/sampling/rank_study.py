"""The study of users' own ranks, which needs no model and no draw.

A positive of true rank r among N items meets m uniform negatives. X of them outrank it, and its
sampled rank is 1 + X. X is hypergeometric, or binomial if the draws are with replacement.
"""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import betaln, xlog1py, xlogy

from splitaudit.data.arrays import Array
from splitaudit.errors import ConfigError, InputError
from splitaudit.evaluation.side_files import ROW, file_record, numbered_rows, open_side_file
from splitaudit.reading.cells import numbers, tidied
from splitaudit.reading.options import DataOptions
from splitaudit.reading.roles import candidates
from splitaudit.reading.tables import RawTable, key_of
from splitaudit.results import InputFile, Skipped
from splitaudit.structs import struct
from splitaudit.studies.sampling.answer import answer, leaderboards
from splitaudit.studies.sampling.checks import Leaderboards
from splitaudit.studies.sampling.model_study import StudyOutcome
from splitaudit.studies.sampling.options import SamplingOptions
from splitaudit.studies.sampling.result import Expectation, Setup
from splitaudit.studies.sampling.samplers import FULL, SamplerSetting, sampler_settings

MOST_MODELS = 100
_FORMS = "Give the columns user_id, model and rank, or a column of ranks named for each model."
USUAL_CUTOFF = 10
_SQUARE = "square"  # Of the main metric, whose mean gives its variance over draws.


class TrueRanks(NamedTuple):
    """A file of the targets' ranks among all items. `ranks` is targets × models, from 1."""

    record: InputFile
    models: list[str]
    ranks: Array


def study_ranks(file: TrueRanks, items: int, options: SamplingOptions, seed: int) -> StudyOutcome:
    """The models' expected metrics at each number of negatives, and whether their order holds."""
    if options.sampler != "random":
        raise ConfigError(
            f"sampling.sampler is {options.sampler}, but the closed form for --ranks holds only "
            "for random. Remove one of them."
        )
    main, gains = f"NDCG@{options.k}", _gains(options.k)
    settings = sampler_settings([FULL.sampler, "random"], sorted({*options.sizes, options.n}))
    ranks, at = np.unique(file.ranks, return_inverse=True)
    at = at.reshape(file.ranks.shape)
    with_square = gains | {_SQUARE: gains[main] ** 2}
    tables = [_metrics(ranks, items, n, options.replacement, with_square) for _, n in settings]
    squares = [table.pop(_SQUARE) for table in tables]
    expected = [
        Expectation(
            metric=metric,
            n=n,
            values=dict(zip(file.models, table[metric][at].mean(0), strict=True)),
        )
        for metric in tables[0]
        for (_, n), table in zip(settings, tables, strict=True)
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
        return StudyOutcome([], setup=setup, closed_form=expected, skipped=skipped)
    scores = np.stack([table[main][at] for table in tables])
    variances = np.stack([square[at] for square in squares]) - scores**2
    found = answer(
        scores,
        settings,
        file.models,
        SamplerSetting("random", options.n),
        seed,
        items=items,
        own=file.models,
        deviations=np.sqrt(variances.clip(0)),
    )
    scenarios = leaderboards(scores, settings, file.models)
    subjects = [Leaderboards(found, setup)]
    return StudyOutcome(subjects, found, setup, scenarios, expected, skipped=skipped)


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
    expected = dict(zip(gains, sampled.expected(table).T, strict=True))
    return expected | {"MRR": sampled.reciprocal_rank()}


@struct
class SampledRanks:
    """The distribution of the sampled rank, for each of the true `ranks` from 1."""

    ranks: Array
    items: int
    negatives: int
    replacement: bool = False

    @property
    def _draws(self) -> int:
        return self.negatives if self.replacement else min(self.negatives, self.items - 1)

    def expected(self, gains: Array) -> Array:
        """The mean of a metric that is `gains[..., i]` at rank i + 1, and 0 beyond."""
        places = range(min(gains.shape[-1], self._draws + 1))
        return np.asarray(sum(np.multiply.outer(self._chance(x), gains[..., x]) for x in places))

    def reciprocal_rank(self) -> Array:
        """The mean of 1 / (1 + X), whose sum over X telescopes."""
        m, above = self._draws, self.ranks - 1
        if not self.replacement:
            # Factor by factor, since a difference of log-gammas cancels in a large catalogue.
            shares = (np.minimum(self.ranks / (self.items - j), 1) for j in range(m + 1))
            with np.errstate(divide="ignore"):
                none = sum(np.log1p(-share) for share in shares)
            return np.asarray(-np.expm1(none) * self.items / (self.ranks * (m + 1)))
        share = np.maximum(above, 1) / (self.items - 1)
        return np.where(above, -np.expm1(xlog1py(m + 1, -share)) / ((m + 1) * share), 1.0)

    def _chance(self, x: int) -> Array:
        """The probability that exactly x negatives outrank the positive."""
        m, above, others = self._draws, self.ranks - 1, self.items - 1
        if self.replacement:
            log = _log_choose(m, x) + xlogy(x, above / others) + xlog1py(m - x, -above / others)
        else:
            log = _log_choose(above, x) + _log_choose(others - above, m - x)
            log -= _log_choose(others, m)
        return np.asarray(np.exp(log))


def _log_choose(n: Array | int, k: int) -> Array:
    """The logarithm of the binomial coefficient."""
    return np.where(n >= k, -np.log1p(n) - betaln(np.maximum(n - k, 0) + 1, k + 1), -np.inf)


def read_ranks(data: Any, items: int, options: DataOptions) -> TrueRanks:
    """Reads and validates ranks: a row for each target and model, or a column for each model."""
    table, *others = open_side_file(data, options)
    if others or not table.header:
        raise InputError(f"{table.name} is not one table with a header. {_FORMS}")
    frame = pl.concat(table.read(table.columns), how="vertical_relaxed")
    frame = numbered_rows(pl.DataFrame([tidied(column, options.missing) for column in frame]))
    keys = [name for role in ("user", "item") for name in candidates(role, table.columns)[:1]]
    by_model = _by_model(frame, table, keys)
    if not frame.height or not 1 <= len(by_model) <= MOST_MODELS:
        raise InputError(f"{table.name} must hold ranks for 1 to {MOST_MODELS} models. {_FORMS}")
    (first, targets), *_ = by_model.items()
    for model, own in by_model.items():
        if own.height != targets.height or not own.select(keys).equals(targets.select(keys)):
            raise InputError(
                f"{table.name}: {model!r} and {first!r} are not ranked on the same targets "
                f"({own.height:,} and {targets.height:,} rows). Give every model every target."
            )
    ranks = {model: _checked(own, model, table.name, items) for model, own in by_model.items()}
    matrix = pl.DataFrame(ranks).to_numpy()
    record = file_record(table.name, table.bytes, len(frame), *matrix.T)
    return TrueRanks(record, list(ranks), matrix)


def _by_model(frame: pl.DataFrame, table: RawTable, keys: list[str]) -> dict[str, pl.DataFrame]:
    """Each model's rows, with the columns `keys`, `ROW` and `_rank`."""
    named = {key_of(column): column for column in table.columns}
    if "model" not in named:
        # pandas writes its index as a first column without a name.
        skipped = [*keys, "column_1", named.get("unnamed0"), named.get("index")]
        models = [c for c in table.columns if c not in skipped and _holds_any(frame, c)]
        models = [named["rank"]] if "rank" in named else models
        return {model: frame.select(*keys, ROW, _rank=frame[model]) for model in models}
    if "rank" not in named:
        raise InputError(f"{table.name} has a column model, but no column rank. {_FORMS}")
    names = frame[named["model"]].cast(pl.String)
    if names.has_nulls():
        row = frame[ROW][names.is_null().arg_true()[0]]
        raise InputError(f"{table.name}, row {row:,}: the model is missing. Name it on every row.")
    frame = frame.select(*keys, ROW, _rank=frame[named["rank"]], _model=names)
    parts = frame.partition_by("_model", maintain_order=True)
    return {part["_model"][0]: part.sort(*keys, ROW) for part in parts}


def _holds_any(frame: pl.DataFrame, column: str) -> bool:
    """False for an empty column without a name, which a trailing separator leaves."""
    return not column.startswith("column_") or frame[column].count() > 0


def _checked(own: pl.DataFrame, model: str, name: str, items: int) -> pl.Series:
    """A model's ranks as integers. Refuses any that is not a whole number from 1 to `items`."""
    ranks = numbers(own["_rank"])
    good = (ranks.is_between(1, items) & (ranks == ranks.floor())).fill_null(False)
    if not good.all():
        row, cell = own.filter(~good).select(ROW, "_rank").row(0)
        raise InputError(
            f"{name}, row {row:,}: the rank for {model!r} is "
            f"{'missing' if cell is None else repr(cell)}. Give a whole number from 1, the best, "
            f"to the {items:,} items that were ranked (--items)."
        )
    return ranks.cast(pl.Int64)
