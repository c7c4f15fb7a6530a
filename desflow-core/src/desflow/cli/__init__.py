"""The `desflow` command: arguments in, tables and progress out."""


def main() -> None:
    from desflow.cli.app import run_command

    run_command()
