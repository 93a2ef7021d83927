"""The study of models: they are fitted once, and tried under every sampler on every log."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import field, replace
from threading import Lock

import numpy as np
import polars as pl

from splitaudit.data.arrays import Array, positions
from splitaudit.data.hashing import random_keys
from splitaudit.errors import ConfigError, InputError
from splitaudit.evaluation.data import Cases, Histories, Train, histories_of
from splitaudit.evaluation.models.registry import DEFAULT, Entry, installed
from splitaudit.evaluation.rankings import MISS
from splitaudit.evaluation.scoring import Fitted
from splitaudit.progress import announce
from splitaudit.results import Skipped
from splitaudit.structs import struct
from splitaudit.studies.sampling.answer import answer, measured_scenarios
from splitaudit.studies.sampling.checks import (
    MOST_UNRANKED,
    Leaderboards,
    PredictionFiles,
    short_predictions,
)
from splitaudit.studies.sampling.evaluation_data import EvaluationData
from splitaudit.studies.sampling.negatives import Drawn, SuppliedLists
from splitaudit.studies.sampling.options import SamplingOptions
from splitaudit.studies.sampling.result import (
    Answer,
    Expectation,
    NegativesSummary,
    Scenario,
    Setup,
)
from splitaudit.studies.sampling.samplers import (
    FULL,
    SUPPLIED,
    Exposure,
    sampler_settings,
    why_unusable,
)

STUDIED = ("als", "bpr", "lightfm", "sar-cosine", "sar-jaccard", "popularity", "random")
"""The models of the study by Pereira, Said and Santos (RecSys 2025)."""
CELLS = 300_000_000
"""Users × items beyond which users are sampled, down to `FEWEST_SAMPLED`."""
FEWEST_SAMPLED, MOST_SAMPLED = 2_000, 50_000
MOST_SCORES = 50_000_000
NEEDS_TRUTH = Skipped(
    what="robustness, predictive power and the loggers",
    reason="They need a fully observed matrix. Name one with `--ground-truth`.",
)


@struct
class StudyOutcome:
    """The parts of a `SamplingAudit` that a study fills in, and the `subjects` of its checks."""

    subjects: Sequence[object]
    answer: Answer | None = None
    setup: Setup | None = None
    scenarios: list[Scenario] = field(default_factory=list)
    closed_form: list[Expectation] = field(default_factory=list)
    negatives: NegativesSummary | None = None
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def usual_models() -> tuple[str, ...]:
    """The installed models of `STUDIED`, or `DEFAULT` if no optional library is installed."""
    found = tuple(filter(installed, STUDIED))
    return DEFAULT if set(found) <= set(DEFAULT) else found


class FittedModels:
    """The models, each trained once, which then rank the evaluated items for any user."""

    def __init__(
        self, entries: Sequence[Entry], data: EvaluationData, seed: int, validation: Cases | None
    ) -> None:
        train = Train.of(histories_of(data.train), data.train.dataset, seed, validation)
        self._inputs = train.known(data.axes.histories(data.inputs))
        self._numbers = positions(data.axes.item_keys, train.item_keys)
        self._cold = np.flatnonzero(self._numbers < 0)
        self._seen, self._lock = data.seen, Lock()
        self.names, self._fitted = [entry.name for entry in entries], []
        for entry in entries:
            announce(f"Training {entry.name}")
            self._fitted.append(Fitted.of(entry, train, seed))
        self.unranked = {
            entry.name: np.zeros(len(self._inputs)) for entry in entries if entry.fixed
        }
        """For models given as lists: the share of each user's candidates that has no rank."""

    def rank(self, users: Array) -> list[Array]:
        """Each model's ranks as users × columns, which may skip numbers. A cold item is `MISS`."""
        inputs = self._inputs.take(users)
        return [self._ranks(fitted, users, inputs) for fitted in self._fitted]

    def _ranks(self, fitted: Fitted, users: Array, inputs: Histories) -> Array:
        with nullcontext() if fitted.concurrent else self._lock:
            ranking = fitted.ranking(inputs)
        ranks: Array = ranking.places().take(self._numbers, axis=1)
        if fitted.name in self.unranked:
            wanted = np.tile(self._numbers >= 0, (len(users), 1))
            if self._seen is not None:
                wanted[self._seen[users].nonzero()] = False
            lacking = (wanted & (ranks == MISS)).sum(1)
            self.unranked[fitted.name][users] = lacking / wanted.sum(1).clip(1)
        ranks[:, self._cold] = MISS
        return ranks


class ModelStudy:
    """Compares the samplers on some data. Making one refuses a bad plan before any training."""

    def __init__(
        self, data: EvaluationData, options: SamplingOptions, seed: int, lists: SuppliedLists | None
    ) -> None:
        self._data, self._options, self._seed, self._lists = data, options, seed, lists
        if reason := why_unusable(options.sampler, data.log):
            raise ConfigError(f"sampling.sampler is {options.sampler}, which cannot run. {reason}")
        [self._chosen] = sampler_settings([options.sampler], [options.n])
        samplers = dict.fromkeys([FULL.sampler, *options.samplers, options.sampler])
        reasons = {sampler: why_unusable(sampler, data.log) for sampler in samplers}
        self._skipped = [Skipped(what=s, reason=why) for s, why in reasons.items() if why]
        runnable = [sampler for sampler, why in reasons.items() if not why]
        self._settings = sampler_settings(runnable, sorted({*options.sizes, options.n}))
        self._trial, self._population = data.trial(seed), data.users
        if lists:
            self._settings.append(SUPPLIED)
            self._trial = replace(self._trial, supplied=lists.lists())
            self._population = lists.users

    def outcome(self, fitted: FittedModels, own: Collection[str]) -> StudyOutcome:
        """Scores the models under every sampler on every log. `own` are the user's models."""
        data, lists, k = self._data, self._lists, self._options.k
        logs = [data.log, *self._simulated()]
        users = self._sample(len(logs) * len(self._settings) * len(fitted.names))
        scores = self._trial.ndcg(fitted.rank, users, logs, self._settings, k)
        announce("Measuring")
        unranked = {name: float(own[users].mean()) for name, own in fitted.unranked.items()}
        scores, models = _fully_ranked(scores, fitted.names, unranked)
        protocol = SUPPLIED if lists else self._chosen
        setup = self._setup(users, models)
        found = answer(
            scores[0], self._settings, models, protocol, self._seed, items=setup.items, own=own
        )
        subjects = [
            Leaderboards(found, setup),
            *([lists.faults()] if lists else []),
            *([PredictionFiles(unranked)] if unranked else []),
        ]
        return StudyOutcome(
            subjects,
            found,
            setup,
            self._scenarios(logs, scores, models),
            negatives=lists.summary() if lists else None,
            skipped=self._skipped + ([] if data.truth else [NEEDS_TRUTH]),
            notes=list(data.notes),
        )

    def drawn(self) -> Iterator[Drawn]:
        """The lists that the config's sampler draws, for every user with a positive."""
        data, width = self._data, len(self._data.axes.item_keys)

        def pairs(users: Array, columns: Array) -> pl.DataFrame:
            ids = data.axes.users.user_id.gather(users), data.axes.item_ids.gather(columns)
            return pl.DataFrame({"user_id": ids[0], "item_id": ids[1]})

        # In the order of the ids, since NCF's code pairs the lines of its two test files.
        by_id = data.users[data.axes.users.user_id.gather(data.users).arg_sort().to_numpy()]
        for users, lists in self._trial.lists(by_id, data.log, self._chosen):
            real, (rows, targets) = lists < width, data.targets[users].nonzero()
            yield Drawn(pairs(users[real.nonzero()[0]], lists[real]), pairs(users[rows], targets))

    def _simulated(self) -> Iterator[Exposure]:
        """A log for each logger and sparsity, if there is a ground truth."""
        sparsities = [sparsity for sparsity in self._options.sparsities if sparsity]
        if (truth := self._data.truth) and sparsities:
            for logger in self._options.loggers:
                announce(f"Simulating the {logger} logger")
                yield from truth.logs(logger, sparsities, self._seed)

    def _sample(self, scores_per_user: int) -> Array:
        """The users to evaluate: as many as the config says, or as time and memory allow."""
        users, count = self._population, self._options.users
        if count is None:
            count = min(CELLS // len(self._trial.item_keys), MOST_SCORES // scores_per_user)
            count = min(max(count, FEWEST_SAMPLED), MOST_SAMPLED)
        order = np.argsort(random_keys(self._trial.user_keys[users], self._seed, "evaluation"))
        return np.sort(users[order[: None if count == "all" else count]])

    def _scenarios(
        self, logs: Sequence[Exposure], scores: Array, models: Sequence[str]
    ) -> list[Scenario]:
        """The measures of every setting on every log, by logger and then by sparsity."""
        truth = scores[0] if self._data.truth else None
        whole, *others = measured_scenarios(scores, self._settings, models, self._seed, truth)
        if truth is None:
            return whole
        # Every logger keeps the whole matrix at sparsity 0, so that is evaluated only once.
        loggers = self._options.loggers
        measured: list[tuple[str | None, float, list[Scenario]]]
        measured = [(logger, 0.0, whole) for logger in loggers]
        measured += [(log.logger, log.sparsity, s) for log, s in zip(logs[1:], others, strict=True)]
        measured.sort(key=lambda entry: loggers.index(entry[0]))
        return [
            scenario.model_copy(update={"logger": logger, "sparsity": sparsity})
            for logger, sparsity, own in measured
            for scenario in own
        ]

    def _setup(self, users: Array, models: Sequence[str]) -> Setup:
        data = self._data
        exposed = self._options.positive or data.log.has_negatives
        return Setup(
            kind="ground truth" if data.truth else "exposure" if exposed else "positives",
            users=len(users),
            population=len(self._population),
            items=len(data.axes.item_keys),
            positives=data.targets[users].nnz,
            models=list(models),
            k=self._options.k,
            filter_seen=data.seen is not None,
            unit=data.train.dataset.schema.user_noun,
        )


def _fully_ranked(
    scores: Array, models: Sequence[str], unranked: dict[str, float]
) -> tuple[Array, Sequence[str]]:
    """The scores and names of the models that rank enough items to be sampled from.

    With shorter lists, sampling would only count a model's misses.
    """
    kept = [number for number, name in enumerate(models) if unranked.get(name, 0) <= MOST_UNRANKED]
    if len(kept) < 2:
        short = short_predictions.measure(PredictionFiles(unranked))
        raise InputError(
            f"{short.message} That leaves no two models to compare. Rank the "
            "whole catalogue, or give the targets' true ranks with --ranks."
        )
    return (scores if len(kept) == len(models) else scores[..., kept]), [models[n] for n in kept]
