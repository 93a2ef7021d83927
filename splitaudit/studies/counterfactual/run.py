"""`splitaudit.counterfactual`: what a policy that never ran would have earned."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from splitaudit.audit.gate import split_alerts
from splitaudit.audit.judging import judge_study
from splitaudit.config.loading import ConfigLike
from splitaudit.data.schema import Role, Schema
from splitaudit.errors import ConfigError
from splitaudit.pipeline.call import AuditArguments, Call, engine_for, with_shared_arguments
from splitaudit.pipeline.prepare import Loaded, open_source
from splitaudit.pipeline.result import JudgedResult
from splitaudit.progress import announce
from splitaudit.reading.options import DataOptions
from splitaudit.render.outcome import kept_sentence
from splitaudit.render.protocol import methods
from splitaudit.results import Reach
from splitaudit.studies.counterfactual.checks import LoggedPolicies
from splitaudit.studies.counterfactual.estimators import Weighted
from splitaudit.studies.counterfactual.feedback import Feedback
from splitaudit.studies.counterfactual.figures import figures
from splitaudit.studies.counterfactual.opening import (
    context_column,
    refuse_choice_by_reward,
    require_room,
    rows_to_use,
    with_roles,
)
from splitaudit.studies.counterfactual.options import CounterfactualOptions
from splitaudit.studies.counterfactual.policies import (
    UNIFORM,
    PolicyColumn,
    PolicyTable,
    UniformPolicy,
    given_policy,
    key_codes,
)
from splitaudit.studies.counterfactual.result import LOGGED, PolicyEvaluation, RowsUsed
from splitaudit.studies.counterfactual.support import unseen_mass
from splitaudit.studies.counterfactual.text import opening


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
    own, schema = with_roles(data, call)
    options = own.section(CounterfactualOptions)
    given = {name: given_policy(name, one, schema, own.data) for name, one in named.items()}
    tables = [one for one in given.values() if isinstance(one, PolicyTable)]
    declared = [context_column(name, schema) for name in options.contexts]
    contexts = declared + [column for table in tables for column in table.columns]
    columns = sorted({*contexts, *(c for one in given.values() if one for c in one.columns)})
    with engine_for(shared) as engine:
        source = open_source(data, [own], call.files, columns=columns, features=False)
        pipeline = Loaded(source, engine).pipeline(own)
        examined = call.auditor.examine(pipeline)
        audit, split = examined.audit, examined.split
        refuse_choice_by_reward(pipeline, audit.ledger)
        rows = rows_to_use(pipeline, split)
        require_room(rows, len(columns) + len(given), engine.budget_for(source))
        read = Feedback.of(rows, columns, own.seed)
        uniform = UniformPolicy(np.flatnonzero(pipeline.prepared.log.item_counts))

    announce("Estimating the policies")
    chosen = {name: one or uniform for name, one in given.items()}
    logged = replace(_weighted(read, chosen, contexts, own.data), declared=declared)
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
