"""`splitaudit.counterfactual`: what a policy that never ran would have earned."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from splitaudit.audit.gate import split_alerts
from splitaudit.audit.judging import judge_study
from splitaudit.config.loading import ConfigLike
from splitaudit.config.schema import Config
from splitaudit.data.log import Log
from splitaudit.data.schema import Role, Schema
from splitaudit.data.split import Split
from splitaudit.errors import ConfigError, InputError, did_you_mean
from splitaudit.pipeline.call import AuditArguments, Call, engine_for, with_shared_arguments
from splitaudit.pipeline.prepare import Loaded, Pipeline, open_source
from splitaudit.pipeline.result import JudgedResult
from splitaudit.progress import announce
from splitaudit.reading.options import DataOptions
from splitaudit.reading.roles import candidates
from splitaudit.render.outcome import kept_sentence
from splitaudit.render.protocol import methods
from splitaudit.results import Reach
from splitaudit.studies.counterfactual.checks import LoggedPolicies
from splitaudit.studies.counterfactual.estimators import Weighted
from splitaudit.studies.counterfactual.feedback import Feedback
from splitaudit.studies.counterfactual.figures import figures
from splitaudit.studies.counterfactual.options import CounterfactualOptions
from splitaudit.studies.counterfactual.policies import (
    UNIFORM,
    PolicyColumn,
    PolicyTable,
    UniformPolicy,
    given_policy,
    key_codes,
    log_column,
)
from splitaudit.studies.counterfactual.result import LOGGED, PolicyEvaluation, RowsUsed
from splitaudit.studies.counterfactual.support import unseen_mass
from splitaudit.studies.counterfactual.text import opening

_AMOUNTS = ("reward", "revenue", "amount")
_NEEDED = {
    Role.ITEM: "the items shown. Name it with --item",
    Role.LABEL: "rewards, such as a click or an amount. Name it with --reward",
    Role.PROPENSITY: "propensities, the chance that each item had of being shown. "
    "Name it with --propensity",
}


@dataclass(frozen=True, repr=False)
class CounterfactualReport(JudgedResult[PolicyEvaluation]):
    """What `splitaudit.counterfactual` returns."""

    html_name, json_name = "counterfactual.html", "counterfactual.json"

    def html(self) -> str:
        from splitaudit.studies.counterfactual.page import render_counterfactual

        return render_counterfactual(self.audit)

    def _headline(self) -> str:
        return " ".join(opening(self.audit))


@with_shared_arguments
def counterfactual(
    data: Any = None,
    config: ConfigLike = None,
    *,
    policies: Mapping[str, Any] | str | None = None,
    **shared: Unpack[AuditArguments],
) -> CounterfactualReport:
    """Audit a log of impressions, and estimate what other policies would earn. Nothing is written.

    Args:
        data: The log, with a reward and a propensity for each row, as for `report`.
        config: As for `report`. With a split, only the test targets are used.
        policies: By name, the log's column with the policy's chance of the item shown, or a file
            or frame with `item_id`, `probability` and columns to join on, or `"uniform"`. A single
            column or `"uniform"` needs no name.
        overrides, memory, engine, spark_master, command: As for `report`.
        train, validation, test, validation_input, test_input: A supplied split, as for `report`.

    Example:
        >>> shown = {"item_id": ["tea", "tea", "tea", "jam"], "click": [0, 0, 0, 1]}
        >>> log = pl.DataFrame(shown | {"propensity": [0.75, 0.75, 0.75, 0.25]})
        >>> found = splitaudit.counterfactual(log, policies="uniform").audit
        >>> found.logged.value, found.policies["uniform"].ips.value, found.verdict
        (0.25, 0.5, 'unverified')
    """
    policies = {policies: policies} if isinstance(policies, str) else policies or {}
    if not (named := {str(name): one for name, one in policies.items()}):
        raise ConfigError("Name a policy: --policy NAME=COLUMN, NAME=FILE or uniform.")
    if LOGGED in named:
        raise ConfigError(f"The policy that made the log is called {LOGGED}. Use another name.")
    call = Call(data, config, shared)
    own, schema = _with_roles(data, call)
    options = own.section(CounterfactualOptions)
    given = {name: given_policy(name, one, schema, own.data) for name, one in named.items()}
    tables = [one for one in given.values() if isinstance(one, PolicyTable)]
    contexts = [_context(name, schema) for name in options.contexts]
    contexts += [column for table in tables for column in table.columns]
    columns = sorted({*contexts, *(c for one in given.values() if one for c in one.columns)})
    with engine_for(shared) as engine:
        source = open_source(data, [own], call.files, columns=columns, features=False)
        pipeline = Loaded(source, engine).pipeline(own)
        examined = call.auditor.examine(pipeline)
        audit, split = examined.audit, examined.split
        read = Feedback.of(_evaluated(pipeline, split), columns, own.seed)
        uniform = UniformPolicy(np.flatnonzero(pipeline.prepared.log.item_counts))

    announce("Estimating the policies")
    chosen = {name: one or uniform for name, one in given.items()}
    logged = _weighted(read, chosen, contexts, own.data)
    checks = judge_study("counterfactual", [logged], options.checks, call.started.date())
    record = PolicyEvaluation(
        **figures(logged, {name: one.kind for name, one in chosen.items()}),
        used=RowsUsed(
            of="test" if split else "log",
            fold=split.fold if split else None,
            rows=len(logged.used),
            items=len(uniform.items),
            unit=read.unit_name,
            units=len(logged.used.unit_rows),
            reward=schema.roles[Role.LABEL],
            propensity=schema.roles[Role.PROPENSITY],
        ),
        checks=checks,
        split_alerts=split_alerts(audit) + [a for a in audit.alerts if a.status == "warning"],
        reach=Reach.of([*checks, *audit.checks], source.unread_files, source.unread_columns),
        methods=methods(audit),
        cautions=audit.untold_cautions,
        notes=[*audit.notes, kept_sentence(pipeline.prepared.ledger), *_notes(chosen, schema)],
        config=pipeline.resolved,
        inputs=[*audit.inputs, *(table.record for table in tables)],
        run=call.auditor.run(),
    )
    files = [named[name] for name, one in given.items() if isinstance(one, PolicyTable)]
    return CounterfactualReport(record, _inputs=call.inputs(*files))


def _with_roles(data: Any, call: Call) -> tuple[Config, Schema]:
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
    schema = open_source(data, [config], call.files, features=False).schema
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
        config = config.model_copy(update={"data": config.data.model_copy(update=guessed)})
        schema = open_source(data, [config], call.files, features=False).schema
    for role, what in _NEEDED.items():
        if role not in schema.roles:
            raise InputError(f"The log has no column of {what}.")
    return config, schema


def _context(name: str, schema: Schema) -> str:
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


def _evaluated(pipeline: Pipeline, split: Split | None) -> Log:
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


def _weighted(
    read: Feedback,
    policies: Mapping[str, PolicyColumn | PolicyTable | UniformPolicy],
    contexts: list[str],
    options: DataOptions,
) -> LoggedPolicies:
    """Joins the policies to the rows that have a propensity."""
    used = read.where(read.has_propensity)
    if not used:
        return LoggedPolicies(read, used, {}, {}, {})
    weighted = {name: Weighted(used, one.on(used, options)) for name, one in policies.items()}
    divisions = {column: key_codes([used.cells(column)], options) for column in contexts}
    for name, one in policies.items():
        if len(one.columns) > 1 and (choices := weighted[name].policy.choices):
            divisions[" and ".join(one.columns)] = choices.of_rows
    unseen = {name: unseen_mass(one) for name, one in weighted.items()}
    return LoggedPolicies(read, used, divisions, weighted, unseen)


def _notes(policies: Mapping[str, Any], schema: Schema) -> list[str]:
    """What was assumed about the policies."""
    position, notes = schema.roles.get(Role.POSITION), []
    for name, one in policies.items():
        if one.kind == UNIFORM:
            notes.append(f"{name} draws among the {len(one.items):,} items that the log shows.")
        elif one.kind == "table" and position and position not in one.columns:
            notes.append(f"{name} names no position, so it is taken to be the same at each.")
    return notes
