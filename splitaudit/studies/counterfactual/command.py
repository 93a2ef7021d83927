"""The command `splitaudit counterfactual`."""

import json
from typing import Annotated

from typer import Option

from splitaudit.cli.options import AUDITING, Flags, by_name
from splitaudit.cli.running import Printout, command
from splitaudit.errors import ConfigError


@command(*AUDITING, "fail_on")
def counterfactual(
    flags: Flags,
    policy: Annotated[
        list[str] | None,
        Option(
            "--policy",
            metavar="NAME=COLUMN|FILE",
            help="A column with its chance of the item shown, a table, or uniform. Repeatable.",
        ),
    ] = None,
    reward: Annotated[
        str | None,
        Option("--reward", metavar="COLUMN", help="The label or amount earned; as --label."),
    ] = None,
    propensity: Annotated[
        str | None,
        Option("--propensity", metavar="COLUMN", help="The logged chance of the item shown."),
    ] = None,
) -> Printout:
    """Estimate what policies that never ran would have earned, and whether to believe it."""
    from splitaudit.audit.gate import exit_status
    from splitaudit.studies.counterfactual.run import CounterfactualReport, counterfactual
    from splitaudit.studies.counterfactual.text import counterfactual_lines, failure_lines

    named = by_name("policy", policy)
    if twice := [name for name, given in named.items() if given[1:]]:
        raise ConfigError(f"Two of --policy are called {twice[0]}. Give each its own name.")
    policies = {name: given[0] for name, given in named.items()}
    names = CounterfactualReport.html_name, CounterfactualReport.json_name
    flags.check_outputs(*names, inputs=policies.values())
    flags.label = reward or flags.label
    if propensity:
        flags.set_ = [*(flags.set_ or []), f"data.propensity={json.dumps(propensity)}"]
    result = counterfactual(flags.log, flags.config, policies=policies, **flags.audit_arguments())
    return Printout(
        counterfactual_lines(result.audit),
        result.save(flags.out),
        failure_lines(result.audit, flags.fail_on),
        status=exit_status(result.audit.deciding, flags.fail_on),
    )
