"""The `trimtab` command."""

import atexit
import os
import sys
from importlib import import_module
from typing import Any

import click

from trimtab.cli import commands
from trimtab.errors import TrimtabError

EXAMPLES = """\b
Examples:
  trimtab on            send your agents through trimtab from now on
  trimtab context       show what fills this folder's session
  trimtab view          browse your past sessions and what they cost
  trimtab wrap claude   run an agent through trimtab once
"""


# These only read, and end with many objects in memory. To free those one by one would take 3% of their time.
END_AT_ONCE = ("report", "search")


class Commands(click.Group):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """The program starts here. The first handler to be registered for its exit is the last to run."""
        atexit.register(_end_at_once)
        has_succeeded = False
        try:
            return super().__call__(*arguments, **options)
        except SystemExit as end:
            has_succeeded = not end.code
            raise
        finally:
            if not (has_succeeded and any(name in sys.argv[1:2] for name in END_AT_ONCE)):
                atexit.unregister(_end_at_once)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return commands.NAMES

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in commands.NAMES:
            return None
        command: click.Command = import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(commands.SUMMARIES.items()))

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except TrimtabError as error:
            raise click.ClickException(str(error)) from error
        finally:
            print(end="", flush=True)  # If the reader of a pipe has gone, click can still end quietly at this point.


def _end_at_once() -> None:
    os._exit(0)  # `Commands.invoke` has flushed the output.


@click.group("trimtab", cls=Commands, epilog=EXAMPLES, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="trimtab", message="trimtab %(version)s")
def main() -> None:
    """See, edit and prune what a coding agent's model sees."""
