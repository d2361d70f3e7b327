"""What a new conversation inherits from those that share the start of its history."""

from collections.abc import Container, Iterable, Sequence

from msgspec import structs

from trimtab.conversations.intake import position_after
from trimtab.editing.state import Edit, EditKind, EditState
from trimtab.matching.client_history import ClientHistory
from trimtab.matching.comparison import origin_at
from trimtab.matching.match import Match, Relation
from trimtab.sessions.session import Session


def inherit(child: Session, match: Match[Session] | None, relatives: Sequence[EditState]) -> None:
    """`relatives` are those of all the conversations that the client may have forked, and of its thread's."""
    if match is None:
        edit_state = EditState()
    elif match.relation is Relation.OPENS_ALIKE:
        edit_state = _removals_only(match, relatives)
    else:
        edit_state = _fork(child, match, relatives)
    if structs.replace(edit_state, redactions=()) != EditState():
        child.set_edit_state(edit_state)


def _fork(child: Session, match: Match[Session], relatives: Sequence[EditState]) -> EditState:
    """The child starts as the parent stood when its client moved on from the last shared message.

    Pruning since then is left behind. A person's edits are not: each is made again if its message is in the child.
    """
    parent, comparison = match.conversation, match.comparison
    client, last = parent.client_history, comparison.last_shared_hash
    if last is None or (client.is_on_path(last) and comparison.alignment.is_rewrite):
        node_count = len(client.nodes)  # The client has compacted all that the parent has now.
    else:
        node_count = client.departure(last)
    child.state.client_history = ClientHistory(client.nodes[:node_count])
    child.extend(parent.log.entries[: position_after(parent, node_count)])
    is_same_thread = child.thread is not None and child.thread == parent.thread
    child.state.profile = structs.replace(parent.profile, thread=child.thread)
    child.describe(parent_id=parent.id, is_fork=True, pruning_resumes_at=0, sent_redactions=0)
    child.describe(inherited_requests=len(child.log.requests), cost_usd=None, guessed_usd=0, unpriced_calls=0)
    child.learn(suspected_changes=frozenset())
    edits = {edit.id: edit for edit in parent.edit_state.edits}
    # A thread's name says which conversation the client comes from. Without one it may be any of the relatives.
    if match.relation is Relation.FORKS and not is_same_thread:
        for edit in _real_edits(relatives, EditKind.REPLACE, EditKind.DELETE, EditKind.ROLLBACK):
            edits.setdefault(edit.id, structs.replace(edit, seen=""))
    origins, last_origin = child.log.versions, child.log.surface.messages[-1].origin
    inherited = (
        edit if edit.id in child.log.batches else _made_again(edit, origins, last_origin) for edit in edits.values()
    )
    return structs.replace(parent.edit_state, edits=tuple(filter(None, inherited)), snapshots=(), apply_error=None)


def _removals_only(match: Match[Session], relatives: Sequence[EditState]) -> EditState:
    origins = [origin_at(node) for node in match.comparison.history.nodes[: match.comparison.shared]]
    removals = {edit.id: edit for edit in _real_edits(relatives, EditKind.DELETE, EditKind.ROLLBACK)}
    return EditState(edits=tuple(filter(None, (_made_again(edit, origins, origins[-1]) for edit in removals.values()))))


def _real_edits(states: Iterable[EditState], *kinds: EditKind) -> list[Edit]:
    edits = (edit for state in states for edit in state.real_edits if edit.kind in kinds)
    return sorted(edits, key=lambda edit: edit.time)


def _made_again(edit: Edit, origins: Container[str], last_origin: str) -> Edit | None:
    if edit.target and edit.target not in origins:
        return None
    if edit.last and edit.last not in origins:
        edit = structs.replace(edit, last=last_origin)
    return structs.replace(edit, swaps=None)
