"""Each line is the body of a `POST /ctm`. It is refused or answered, and no step parts a call from its result."""

from tests.support.build import injected, listing, person, prompt, session_of, step
from tests.support.logs import jsonl
from trimtab.context.check import HostCapabilities
from trimtab.context.message import Role
from trimtab.context.pairing import pairs
from trimtab.conversations.step import take_step
from trimtab.web.ctm import contract
from trimtab.web.ctm.state import state

WORDS_FROM = ("editing/operations.py", "web/ctm/contract.py")
HISTORY = [prompt(), person("Go"), injected("Note"), *step(listing("a", 30), "b"), *step(listing("c", 30), text="Next")]
HISTORY += [*step("d"), person("Thanks"), *step("e"), *step(text="Done")]
HOSTS = (HostCapabilities(), HostCapabilities(keeps_roles=False), HostCapabilities(writable=False, keeps_roles=False))
OPERATIONS = [
    *({"op": "replace", "segmentId": f"seg-{seq}", "content": "New"} for seq in ("system", 1, 3, 4)),
    *({"op": op, "segmentId": f"seg-{seq}"} for op in ("delete", "pin", "bringBack", "revert") for seq in (4, 6, 7)),
    *({"op": op} for op in ("pruneNow", "snapshot", "undo", "undo", "reset", "getState")),
    {"op": "override", "segmentId": "seg-5", "value": "stale"},
    {"op": "redact", "text": "something plain"},
    {"op": "rollback", "turnIndex": 4},
    {"op": "restore", "snapshotId": "latest"},
    {"op": "setPaused", "paused": True, "expectedVersion": 3},
    {"op": "setRealtime", "enabled": True},
]
SEEDS = [
    jsonl({"sessionId": "s"} | operation for operation in (OPERATIONS[-1], *OPERATIONS[start::stride]))
    for stride in (2, 3, 5)
    for start in range(stride)
]
LINES = 16


def check(data: bytes) -> None:
    for capabilities in HOSTS:
        session = session_of(*HISTORY, capabilities=capabilities)
        for line in data.split(b"\n")[:LINES]:
            latest = (
                session.edit_state.snapshots[-1].id if session.edit_state.snapshots else ""
            )  # Their ids are random.
            try:
                _, operation = contract.decode(line.replace(b"latest", latest.encode()))
            except ValueError:
                continue
            notice = session.perform(operation) if operation else None
            contract.encode(contract.Success(ok=True, state=state(session, notice)))
            assert "store_unavailable" not in session.problems
            take_step(session, 0)
            for messages in (session.log.surface.messages, session.view.surface.messages):
                calls = sum(len(message.calls) for message in messages)
                assert calls == len(list(pairs(messages))) == sum(message.role is Role.TOOL for message in messages)
        session.store.close()
