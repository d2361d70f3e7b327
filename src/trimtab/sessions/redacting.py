"""Taking a secret out of the store, for a session and all that are related to it."""

from collections.abc import Sequence

from msgspec import structs

from trimtab.analysis.title import first_prompt
from trimtab.context.redaction import Redaction
from trimtab.editing.state import EditState
from trimtab.store.records import Commit, Cursor, SessionKey
from trimtab.store.sessions import Store


def redact_family(store: Store, key: SessionKey, redactions: Sequence[Redaction]) -> None:
    """It raises `Superseded` if one of the sessions moves meanwhile, and is then simply called again.

    A process that has one of them in memory finds the new redactions at its next load, and applies them to its copy.
    """
    for member in store.family(key):
        if stored := store.load(member, Cursor()):
            edit_state = (stored.edit_state or EditState()).with_redactions(redactions)
            redactor = edit_state.redactor
            rewritten = {
                position: redacted
                for position, entry in enumerate(stored.entries)
                if (redacted := redactor.entry(entry)) is not entry
            }
            # The title is made anew, since it may end in the middle of the secret.
            title = first_prompt(rewritten.get(position, entry) for position, entry in enumerate(stored.entries))
            profile = structs.replace(stored.profile, first_prompt=title)
            if rewritten or (edit_state, profile) != (stored.edit_state, stored.profile):
                store.commit(member, stored.cursor, Commit(edit_state, profile, rewritten=rewritten), durable=True)
    store.remove_unused()
