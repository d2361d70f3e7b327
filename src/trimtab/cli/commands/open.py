import os

import click

from trimtab.cli.options import secret_from_user
from trimtab.errors import TrimtabError
from trimtab.settings.loading import store_path

EXAMPLES = """\b
Examples:
  trimtab open
  trimtab open --no-open     only print the addresses
  trimtab open --server https://trimtab.example.com
"""
SDK_VARIABLES = {  # For each variable with an address, these are the variables with keys, by their header.
    "ANTHROPIC_BASE_URL": {"Authorization": "ANTHROPIC_AUTH_TOKEN", "x-api-key": "ANTHROPIC_API_KEY"},
    "OPENAI_BASE_URL": {"Authorization": "OPENAI_API_KEY"},
}
TIMEOUT_S = 30


@click.command("open", epilog=EXAMPLES)
@click.option("--open/--no-open", "open_browser", default=True, help="Open the first page in a browser.")
@click.option("--server", metavar="URL", help="Get a short-lived link to your sessions from a `trimtab serve`.")
def command(open_browser: bool, server: str | None) -> None:
    """Open the page of a running `trimtab wrap` or `trimtab proxy`, or your own page on a team's server.

    It prints the address of each: those started in this folder first, then the newest. For a server it needs the key
    that your agent sends there. It takes that from the variables of an SDK that points at the server, or asks.
    """
    import webbrowser

    addresses = [_link_from(server.rstrip("/").removesuffix("/v1"))] if server else _local_addresses()
    if open_browser:
        webbrowser.open(addresses[0])


def _local_addresses() -> list[str]:
    from trimtab.cli.terminal import one_line
    from trimtab.hosts.proxy.running import running

    found = running(store_path(os.environ).parent)
    if not found:
        raise TrimtabError("No `trimtab wrap` or `trimtab proxy` is running. For past sessions, run `trimtab view`.")
    for entry in found:
        click.echo(one_line(f"trimtab {entry.command}, in {entry.folder}:"), err=True)
        click.echo(entry.address)
    return [entry.address for entry in found]


def _link_from(server: str) -> str:
    import json
    import urllib.request

    from trimtab.cli.terminal import one_line

    if not server.startswith(("http://", "https://")):
        raise TrimtabError(f"The server must be an address like https://trimtab.example.com, not {server!r}.")
    keys = _credentials_for(server)
    try:
        request = urllib.request.Request(f"{server}/ctm/link", b"")
        for header, key in keys.items():
            request.add_unredirected_header(header, f"Bearer {key}" if header == "Authorization" else key)
        with urllib.request.urlopen(request, timeout=TIMEOUT_S) as response:
            answer = json.load(response)
        owner, address = answer["owner"], f"{server}/{answer['path'].lstrip('/')}"
    except OSError as error:
        raise TrimtabError(f"{server} gave no link: {error}.") from None
    except (ValueError, KeyError, TypeError):  # The error might quote the key.
        raise TrimtabError(f"{server} gave no link. Check the key, and that the address is trimtab's.") from None
    click.echo(one_line(f"You are the owner {owner}. This link lasts five minutes:"), err=True)
    click.echo(one_line(address))
    return address


def _credentials_for(server: str) -> dict[str, str]:
    """Keys are taken from the environment only if an SDK would send them to this server anyway."""
    for base_url_variable, variables in SDK_VARIABLES.items():
        if f"{os.environ.get(base_url_variable, '')}/".startswith(f"{server}/"):
            keys = {header: os.environ[name] for header, name in variables.items() if os.environ.get(name)}
            if keys:
                return keys
    return {"Authorization": secret_from_user("Your key").strip()}
