"""The commands: arguments and exit status, no logic."""

import gc
import os
import sys


def main() -> None:
    """Run the `splitaudit` command."""
    # Imports make many objects and no garbage. Searching them costs a tenth of a small audit.
    gc.set_threshold(200_000)
    # A thread that has come back from NumPy would wait up to 5 ms for one that runs Python.
    sys.setswitchinterval(1e-4)
    # Pydantic would search every installed package for plugins, and import them.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "true")
    from splitaudit.cli.app import app

    # Typer would build the options of every command.
    commands = app.registered_commands
    named = [one for one in commands if one.callback and one.callback.__name__ in sys.argv[1:2]]
    app.registered_commands = named or commands
    try:
        app(prog_name="splitaudit")
    finally:
        gc.freeze()  # Nor need the interpreter search them as it exits.


# Python maps its stack in chunks of 16 kB, and unmaps one whenever a call returns out of it, which
# imports do 1,700 times. A frame this large gets a chunk with room for all the others.
main.__code__ = main.__code__.replace(co_stacksize=1 << 15)
