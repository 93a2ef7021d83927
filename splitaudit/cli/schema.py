"""`splitaudit schema`."""

from typing import Annotated, Literal

from typer import Argument

from splitaudit.cli import options as o
from splitaudit.cli.running import running, say


def schema(
    of: Annotated[Literal["config", "alerts"], Argument(metavar="FORMAT")] = "config",
    debug: o.Debug = False,
) -> None:
    """Print the JSON Schema of a config or of alerts.json."""
    with running(True, debug):
        from splitaudit.config.json_schema import alerts_schema, config_schema
        from splitaudit.render.json_text import json_text

        text = json_text(config_schema() if of == "config" else alerts_schema())
    say(text.splitlines())
