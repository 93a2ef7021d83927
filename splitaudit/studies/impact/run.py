"""`splitaudit.impact`: how far each choice of preparation moves the metrics."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from splitaudit.audit.gate import split_alerts
from splitaudit.config.loading import ConfigLike
from splitaudit.data.split import Split
from splitaudit.errors import ConfigError
from splitaudit.evaluation.data import MOST_SUCCESSIVE, filters_seen
from splitaudit.evaluation.estimates import FEWEST_USERS
from splitaudit.evaluation.models.counting import items_per_user
from splitaudit.evaluation.models.registry import DEFAULT, Entry
from splitaudit.evaluation.side_files import Predictions, chosen_models
from splitaudit.pipeline.auditor import Auditor
from splitaudit.pipeline.call import AuditArguments, Call, engine_for, with_shared_arguments
from splitaudit.pipeline.prepare import Loaded, Pipeline, open_source
from splitaudit.pipeline.result import Result
from splitaudit.render.outcome import kept_sentences
from splitaudit.results import CheckResult, Skipped
from splitaudit.studies.impact.effects import effects
from splitaudit.studies.impact.leaderboard import Leaderboard, across_folds, deviations
from splitaudit.studies.impact.options import ImpactOptions
from splitaudit.studies.impact.result import Effect, Impact, ModelResult, Protocol
from splitaudit.studies.impact.text import headline
from splitaudit.studies.impact.trials import Evaluator, Trial, check_predictions
from splitaudit.studies.impact.variants import VariantRunner


class ImpactReport(Result[Impact]):
    """What `splitaudit.impact` returns."""

    html_name, json_name = "impact.html", "impact.json"

    @property
    def impact(self) -> Impact:
        """All that impact.json holds, as typed values."""
        return self.record

    @property
    def split_alerts(self) -> list[CheckResult]:
        """The errors and unverified results of the split's audit, worst first."""
        return self.impact.split_alerts

    @property
    def effects(self) -> list[Effect]:
        """What each variant and control does to the metric, the clear and large ones first."""
        return self.impact.effects

    @property
    def leaderboard(self) -> list[ModelResult]:
        """Each model's metrics on the config's own split, best first."""
        return self.impact.leaderboard

    def html(self) -> str:
        from splitaudit.studies.impact.page import render_impact

        return render_impact(self.impact)

    def _headline(self) -> str:
        return headline(self.impact)


@with_shared_arguments
def impact(
    data: Any = None,
    config: ConfigLike = None,
    *,
    models: Mapping[str, Any] | None = None,
    predictions: Mapping[str, Any] | None = None,
    **shared: Unpack[AuditArguments],
) -> ImpactReport:
    """Audit a split, then evaluate probe models under it and its variants. Nothing is written.

    Args:
        data: The log or the folder of a split, as for `report`.
        config: As for `report`. Its sections `impact` and `models` say what to try.
        models: Your own models by name, as objects with `fit` and `score`.
        predictions: Your own models' ranked lists by name, as files or tables.
        overrides, memory, engine, spark_master, command: As for `report`.
        train, validation, test, validation_input, test_input: A supplied split, as for `report`.

    Example:
        >>> only = {"impact.models": ["popularity", "markov"], "impact.choices": ["order"]}
        >>> result = splitaudit.impact("log.csv", "loo", overrides=only)
        >>> result.leaderboard[0].model, [effect.choice for effect in result.effects]
        ('markov', ['order'])
    """
    call = Call(data, config, shared)
    settings = call.config
    options = settings.section(ImpactOptions)
    names = DEFAULT if options.models is None else options.models
    predictions = predictions or {}
    chosen, lists = chosen_models(names, models or {}, predictions, settings.models, settings.data)
    if not chosen:
        raise ConfigError("impact.models is empty. Name a model, or give --predictions.")
    with engine_for(shared) as engine:
        columns = [options.propensity] if options.propensity else []
        source = open_source(data, [settings], call.files, columns=columns, features=False)
        if not settings.split and not any(part.subset for part in source.parts):
            raise ConfigError("Models need a split to be tested on. Give one, as in --config gts.")
        loaded = Loaded(source, engine)
        measured = _measure(loaded, loaded.pipeline(settings), chosen, lists, call.auditor)
    return ImpactReport(measured, _inputs=call.inputs(*predictions.values()))


def _measure(
    loaded: Loaded,
    pipeline: Pipeline,
    chosen: Sequence[Entry],
    lists: Mapping[str, Predictions],
    auditor: Auditor,
) -> Impact:
    """Audit the split, evaluate the models on each fold, and try the variants on the last."""
    options = pipeline.config.section(ImpactOptions)
    seed, log = pipeline.config.seed, pipeline.prepared.log
    filter_seen, folds = options.filter_seen, []
    last = deque[tuple[Split, Evaluator, Leaderboard, list[str]]](maxlen=1)

    def evaluating() -> Iterator[Split]:
        """Gives each fold to the audit and then to the models, so that it is made only once."""
        nonlocal filter_seen  # The first fold decides for all.
        for split in pipeline.splits():
            yield split
            trial = Trial.of(split, options, seed, chosen)
            notes = list(check_predictions(lists, split, trial, max(options.k)))
            filter_seen = filters_seen(log, split, seed, filter_seen)
            evaluator = Evaluator(chosen, trial, filter_seen, options.k[0], seed)
            board = Leaderboard(evaluator, options.k)
            if split.fold:
                folds.append(board.means())
            last.append((split, evaluator, board, notes))

    audit = auditor.examine(pipeline, evaluating()).audit
    [(split, evaluator, board, notes)] = last
    seeds = board.by_seed(options.training_seeds)
    results, slices, gap = board.estimates(seeds)
    found, skipped = (
        _effects(loaded, pipeline, evaluator, board, seeds) if evaluator.entries else ([], [])
    )
    return Impact(
        split_alerts=split_alerts(audit),
        reach=audit.reach,
        metric=board.metric,
        effects=found,
        skipped=skipped,
        gap=gap,
        leaderboard=results,
        slices=slices,
        folds=across_folds(folds),
        protocol=_protocol(pipeline, split, evaluator),
        notes=[*audit.notes, *kept_sentences(audit), *notes, *_notes(pipeline, split, evaluator)],
        config=pipeline.resolved,
        inputs=[*pipeline.files, *(own.record for own in lists.values())],
        run=auditor.run(),
    )


def _protocol(pipeline: Pipeline, split: Split, evaluator: Evaluator) -> Protocol:
    """The record of what was evaluated: users, targets and catalogue."""
    test = evaluator.base.test
    return Protocol(
        description=split.intent.description,
        prepared=pipeline.prepared.log.size,
        users=len(test.histories),
        population=test.population,
        targets=len(test.targets),
        catalogue=evaluator.train.items,
        filter_seen=evaluator.filter_seen,
        propensities="logged" if pipeline.config.section(ImpactOptions).propensity else "estimated",
        fold=split.fold,
        unit=pipeline.prepared.log.dataset.schema.user_noun,
    )


def _effects(
    loaded: Loaded,
    pipeline: Pipeline,
    evaluator: Evaluator,
    board: Leaderboard,
    seeds: Mapping[str, list[float]],
) -> tuple[list[Effect], list[Skipped]]:
    """The effect of each variant and control, and those that could not be tried."""
    names = [entry.name for entry in evaluator.entries]
    before = evaluator.scores(evaluator.base.test, [board.ranked[name].ranks for name in names])
    runner = VariantRunner(evaluator, before, loaded, pipeline)
    contrasts = list(runner.contrasts())
    return effects(contrasts, names, deviations(seeds, names), evaluator.seed), runner.skipped


def _notes(pipeline: Pipeline, split: Split, evaluator: Evaluator) -> Iterator[str]:
    """Sentences on where the evaluation was cut short or is weak."""
    test, user = evaluator.base.test, pipeline.prepared.log.dataset.schema.user_noun
    if len(test.histories) < test.population:
        yield (
            f"Evaluated a random {len(test.histories):,} of the {test.population:,} test {user}s, "
            f"drawn with seed {evaluator.seed}. `impact.users` changes the number."
        )
    if len(test.histories) < FEWEST_USERS:
        yield f"With under {FEWEST_USERS} test {user}s the intervals are too narrow to be trusted."
    if np.bincount(test.user).max(initial=0) == MOST_SUCCESSIVE:
        yield f"Evaluated at most {MOST_SUCCESSIVE} random successive targets of a {user}."
    if (split.fold or 1) > 1:
        yield f"The leaderboard, slices and effects are those of the last fold, {split.fold}."
    uses_sar = any(entry.name.startswith("sar-") for entry in evaluator.entries)
    if uses_sar and (most := items_per_user(evaluator.train, pipeline.config.models.sar.pairs)):
        yield f"SAR trained on at most {most:,} items of a {user}. `models.sar.pairs` raises that."
