"""The values that go into the store and come out of it."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from trimtab.context.entries import Entry
from trimtab.context.money import Cost
from trimtab.editing.state import EditState
from trimtab.matching.client_history import HistoryNode
from trimtab.matching.traces import Trace
from trimtab.models.facts import ModelFacts
from trimtab.store.encoding import column_text
from trimtab.store.redactions import Redactions

LOCAL_OWNER = ""  # On loopback there is one owner, whatever credential a request carries.


class SessionKey(NamedTuple):
    host: str  # This is "dsh", "proxy", "file" and so on. The same id under two hosts names two sessions.
    id: str
    owner: str = LOCAL_OWNER

    @property
    def row_key(self) -> str:
        return f"{self.owner}/{self.host}/{column_text(self.id)}"


class Profile(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What is known about a session without reading its log."""

    agent: str = ""
    thread: str | None = None  # This is the client's own name for the conversation, from a header.
    run: str = ""  # This names the `trimtab wrap` that served it last.
    parent_id: str | None = None
    project: str | None = None
    program: str = ""  # See `Caller.program`.
    model: str | None = None
    first_prompt: str = ""
    inherited_requests: int = 0  # A fork's log starts with so many requests that its parent paid for.
    is_fork: bool = False  # Otherwise a session with a parent is that one's subagent.
    # These three are the running sum of its own rows, for the list of sessions.
    cost_usd: float | None = None
    guessed_usd: float = 0
    unpriced_calls: int = 0
    has_tools: bool = False
    restore_tool: str | None = None
    is_recalling: bool = False  # The model's last reply calls one of trimtab's tools.
    model_facts: ModelFacts = ModelFacts()
    pruning_resumes_at: int = 0  # After a refused batch, nothing is pruned until the log has this many requests.
    hidden_tools: frozenset[str] = frozenset()  # The definitions of these tools are left out of its requests.
    plan_reason: str = ""  # This is why the last request got a batch, or got none.
    has_foreign_reply: bool = False  # The newest request was sent with changes that another process has overtaken.
    sent_redactions: int = 0  # The owner's redactions had this version at the last request.
    take_backs: int = 0  # Its log was shortened this often. Whoever has read it before must then read it anew.
    group: Literal["pruned", "held_out"] | None = None  # It is set if the conversation began under a `holdout`.

    @property
    def cost(self) -> Cost:
        return Cost(self.cost_usd or 0, self.guessed_usd, int(self.cost_usd is not None), self.unpriced_calls)

    @property
    def started_by(self) -> str | None:
        """The id of the session whose subagent this is."""
        return None if self.is_fork else self.parent_id


class RequestRecord(NamedTuple):
    """One request that the provider answered. A fork copies its parent's log, but none of these."""

    id: str
    time: float
    model: str
    is_error: bool = False
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    reply_id: str = ""  # A provider that holds the history itself knows it by this name.


class Cursor(NamedTuple):
    """How much of a stored session a process has read or written."""

    revision: int = 0  # Every commit raises it. A session that is not stored has 0.
    edit_version: int = 0  # Every change of the edit state raises it.
    entries: int = 0
    nodes: int = 0
    redactions_version: int = 0  # This is the owner's, and does not belong to the session's revision.


class StoredUpdate(Struct, frozen=True):
    """What the store holds beyond a cursor."""

    cursor: Cursor
    profile: Profile
    edit_state: EditState | None  # None means that it has not changed. It comes without redactions.
    entries: Sequence[Entry]
    nodes: Sequence[HistoryNode]
    redactions: Redactions


class Commit(Struct, frozen=True):
    """What to add to a session, all or nothing. None leaves a part as it is."""

    edit_state: EditState | None = None
    profile: Profile | None = None
    entries: Sequence[Entry] = ()
    nodes: Sequence[HistoryNode] = ()
    requests: Sequence[RequestRecord] = ()
    rewritten: Mapping[int, Entry] = {}  # Only a redaction alters entries, by position.
    traces: Sequence[Trace] | None = None  # These come with an edit state, and tell what its edits remove.
    thread: str | None = None  # This is stored with the traces.
    is_use: bool = True  # Otherwise the session keeps its age.
