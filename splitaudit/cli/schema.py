"""`splitaudit schema`."""

from typing import Annotated, Literal

from typer import Argument

from splitaudit.cli import options as o
from splitaudit.cli.running import running, say

Format = Literal["config", "alerts", "compare", "impact", "sampling"]


def schema(
    of: Annotated[Format, Argument(metavar="FORMAT")] = "config",
    debug: o.Debug = False,
) -> None:
    """Print the JSON Schema of a config, or of a JSON file that a command writes."""
    with running(True, debug):
        from splitaudit.config.json_schema import schema_of
        from splitaudit.render.json_text import json_text

        text = json_text(schema_of(of))
    say(text.splitlines())
