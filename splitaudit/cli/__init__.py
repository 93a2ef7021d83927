"""The commands: arguments and exit status, no logic."""


def main() -> None:
    from splitaudit.cli.app import app

    app(prog_name="splitaudit")
