import sys

import click

from trimtab.cli.options import given_flags, with_settings
from trimtab.settings.schema import Settings

EXAMPLES = """\b
Examples:
  trimtab wrap claude
  trimtab wrap claude -- --model sonnet
  trimtab wrap codex -- resume --last
  trimtab wrap python -- my_agent.py
"""


class WrapCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            example = f"trimtab wrap AGENT -- {error.option_name} ..."
            message = f"{error.format_message()}\nTo pass an option to the agent, add `--` before it: {example}"
            raise click.UsageError(message, ctx) from error


@click.command("wrap", cls=WrapCommand, epilog=EXAMPLES)
@click.argument("agent")
@click.argument("args", nargs=-1, type=click.UNPROCESSED, metavar="[-- ARGS]")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Listen here, not on any free port.")
@click.option("--open", "open_browser", is_flag=True, help="Open the page in a browser.")
@with_settings
def command(settings: Settings, agent: str, args: tuple[str, ...], port: int, open_browser: bool) -> None:
    """Run an agent with the live page, edits and pruning.

    AGENT is claude, codex, opencode, pi, dsh, or any program that reads ANTHROPIC_BASE_URL or OPENAI_BASE_URL.
    It keeps its own provider, login and settings.
    """
    import asyncio

    if agent == "dsh":
        from trimtab.hosts.dsh.launch import launch
        from trimtab.hosts.proxy.child import run_child

        sys.exit(asyncio.run(run_child(*launch(args, given_flags()))))

    from trimtab.cli.proxying import run_wrapped

    sys.exit(asyncio.run(run_wrapped(settings, agent, args, port=port, open_browser=open_browser)))
