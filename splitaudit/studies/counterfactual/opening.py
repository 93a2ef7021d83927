"""Finds the log's rewards and propensities, and the rows from which a policy can be valued."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from splitaudit.config.schema import Config
from splitaudit.data.log import Log
from splitaudit.data.schema import Role, Schema
from splitaudit.data.split import Split
from splitaudit.engines.budget import Budget
from splitaudit.engines.local import too_large
from splitaudit.errors import AuditError, ConfigError, InputError, did_you_mean
from splitaudit.phrases import counted
from splitaudit.pipeline.call import Call
from splitaudit.pipeline.prepare import Pipeline, open_source
from splitaudit.preprocessing.steps import Filter
from splitaudit.reading.roles import candidates
from splitaudit.results import LedgerEntry
from splitaudit.studies.counterfactual.policies import log_column

_AMOUNTS = ("reward", "revenue", "amount")
_NEEDED = {
    Role.ITEM: "the items shown. Name it with --item",
    Role.LABEL: "rewards, such as a click or an amount. Name it with --reward",
    Role.PROPENSITY: "propensities, the chance that each item had of being shown. "
    "Name it with --propensity",
}
_BYTES_PER_ROW, _BYTES_PER_COLUMN = 200, 30


def with_roles(data: Any, call: Call) -> tuple[Config, Schema]:
    """The config with the reward and the propensity named, and the log's schema under it.

    A plain audit takes a column for either only if its cells fit. Here its name is enough, so that
    a reward may be an amount, and a check can say what is wrong with the propensities.
    """
    config = call.config
    if config.split and config.split.predicts_next_item:
        raise ConfigError(
            "This split keeps only what users chose, but a policy's value needs every row that "
            "was shown. Use --config ctr, or no split."
        )

    def opened(**roles: str) -> tuple[Config, Schema]:
        own = config.model_copy(update={"data": config.data.model_copy(update=roles)})
        return own, open_source(data, [own], call.files, features=False).schema

    def with_reward() -> tuple[Config, Schema]:
        try:
            return opened()
        except AuditError:  # A log without users, or one for ctr, only opens with its reward named.
            for name in _AMOUNTS if config.data.label is None else ():
                with suppress(AuditError):
                    return opened(label=name)
            raise

    config, schema = with_reward()
    amounts = [column for name in _AMOUNTS if (column := log_column(name, schema.columns))]
    likely = {
        Role.LABEL: amounts,
        Role.PROPENSITY: candidates(Role.PROPENSITY, list(schema.columns)),
    }
    guessed = {
        str(role): found[0]
        for role, found in likely.items()
        if len(found) == 1 and role not in schema.roles and getattr(config.data, role) is None
    }
    if guessed:
        config, schema = opened(**guessed)
    for role, what in _NEEDED.items():
        if role not in schema.roles:
            raise InputError(f"The log has no column of {what}.")
    return config, schema


def context_column(name: str, schema: Schema) -> str:
    """The log's column that `counterfactual.contexts` names."""
    if not (column := log_column(name, schema.columns)):
        advice = did_you_mean(name, [*schema.columns][:50])
        raise ConfigError(f"counterfactual.contexts names {name!r}, which the log lacks. {advice}")
    if column in (schema.roles[role] for role in _NEEDED):
        raise ConfigError(
            f"counterfactual.contexts names {name!r}, which is not known before the item is "
            "chosen. Remove it."
        )
    return column


def rows_to_use(pipeline: Pipeline, split: Split | None) -> Log:
    """The rows to estimate from. With a split they are the test's, which no policy has seen."""
    log = split.target("test") if split else pipeline.prepared.log
    if not log.size.events:
        raise InputError("No row is left to estimate from. Loosen the config's steps or split.")
    if pipeline.prepared.raw.has_negatives and not log.has_negatives:
        raise InputError(
            "Only rows with a reward are left, but a policy's value needs those without one too. "
            "Remove the step or the split that leaves them out."
        )
    return log


def refuse_choice_by_reward(pipeline: Pipeline, ledger: Sequence[LedgerEntry]) -> None:
    """Raises if a step dropped rows for what they earned, which no check of the weights shows."""
    dataset = pipeline.prepared.raw.dataset
    reasons = {"repeat", "consecutive repeat"}  # Only rows with a reward count as repeats.
    if not dataset.clock.ordered:  # Then rows are duplicates if their item and reward agree.
        reasons.add("duplicate")
    reasons |= {
        step.reason
        for step in pipeline.config.preprocess
        if isinstance(step, Filter)
        and dataset.schema.verbatim.get(str(step.column)) == dataset.schema.roles[Role.LABEL]
    }
    for entry in ledger:
        if dropped := sum(entry.lost.get(reason, 0) for reason in reasons):
            raise ConfigError(
                f"The step {entry.step} drops {counted(dropped, 'row')} according to the reward, "
                "but a policy's value needs every row, whatever it earned. Remove the step."
            )


def require_room(log: Log, columns: int, budget: Budget | None) -> None:
    """Raises unless the rows fit in memory, with so many further columns and policies."""
    needed = log.size.events * (_BYTES_PER_ROW + _BYTES_PER_COLUMN * columns)
    if budget and needed > budget.working:
        what = f"The estimates hold all {counted(log.size.events, 'row')} at once"
        raise too_large(what, needed, budget, ", or use fewer with a time_range step")
