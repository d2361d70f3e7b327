import os
from contextlib import closing

import click

from trimtab.cli.options import secret_from_user, stored_location
from trimtab.errors import TrimtabError

EXAMPLES = """\b
Examples:
  trimtab redact                          in every stored session that holds the text
  trimtab redact k3v7q2m5xa < key.txt     in one session and its forks
"""
REFUSALS = {
    "redaction_too_short": "The text is too short to be redacted safely.",
    "redaction_too_long": "The text is too long to be redacted. Delete its segment on the page instead.",
    "redaction_of_marker": "The text overlaps the marker [redacted]. Redact the parts around the marker instead.",
}
OUT_OF_REACH = (
    "This cannot reach the requests that were already sent, the agent's own log, or in DSH its raw log. "
    "If the text is a key, revoke it too."
)


@click.command("redact", epilog=EXAMPLES)
@click.argument("session_ids", metavar="[SESSION]...", nargs=-1)
@click.option("--store", metavar="PATH", help="A Trimmer's own store.")
def command(session_ids: tuple[str, ...], store: str | None) -> None:
    """Replace a secret in a session and its forks, in all that comes later, and in the store.

    The text is read from a hidden prompt, or from standard input. Running agents follow at their next request.
    `trimtab forget` lists the sessions. For a session that is not listed, such as a new one in DSH, use its page.
    """
    from trimtab.cli.commands.forget import named_holdings
    from trimtab.context.check import HostCapabilities
    from trimtab.context.redaction import Redaction, Redactor
    from trimtab.editing.operations import Redact
    from trimtab.sessions.session import Session
    from trimtab.settings.loading import load
    from trimtab.store.archive import Archive

    with closing(Archive(stored_location(store))) as archive:
        holdings = named_holdings(archive.holdings(), session_ids)
        text = secret_from_user("The text to redact")
        if not text.strip():
            raise TrimtabError("No text was given.")
        if not session_ids:
            redactor = Redactor([Redaction.of(text)])
            holdings = [one for one in holdings if any(redactor.entry(e) is not e for e in archive.entries(one.key))]
        if not holdings:
            raise TrimtabError(
                "No stored session holds that text. To keep it out of one from now on, name the session."
            )
        for holding in holdings:
            session = Session(holding.key, HostCapabilities(), load(os.environ), archive)
            notice = session.perform(Redact(session_id=session.id, text=text))
            if notice and notice.kind == "error":
                raise TrimtabError(REFUSALS.get(notice.code) or session.problems.get(notice.code) or notice.code)
            if warning := session.problems.get("text_may_remain"):
                click.echo(warning, err=True)
    click.echo(f"The text is redacted in {len(holdings)} session(s) and their forks. {OUT_OF_REACH}")
