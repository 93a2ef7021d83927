"""The commands: arguments and exit status, no logic."""

import gc
import os


def main() -> None:
    """Run the `splitaudit` command."""
    # Imports make many objects and no garbage. Searching them costs a tenth of a small audit.
    gc.set_threshold(200_000)
    # Pydantic would search every installed package for plugins, and import them.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "true")
    from splitaudit.cli.app import app

    try:
        app(prog_name="splitaudit")
    finally:
        gc.freeze()  # Nor need the interpreter search them as it exits.
