"""dsh-jev-prune's five tools, under their own names and arguments."""

from collections import Counter
from typing import Annotated

from msgspec import Meta, Struct

from trimtab.context.change import Reason
from trimtab.context.originals import behind, transcript
from trimtab.sessions.session import Session
from trimtab.settings.schema import Settings
from trimtab.tools.definitions import CONTEXT_TOOLS, Tool
from trimtab.tools.restore import in_view, restorable
from trimtab.tools.status import dry_run_report, run_command

NO_SEQ = -1


class NoArguments(Struct):
    pass


class CompactArguments(Struct, rename="camel"):
    dry_run: Annotated[bool, Meta(description="Only show the receipts.")] = False


class SeqArguments(Struct):
    seq: int = NO_SEQ
    start: int = NO_SEQ
    end: int = NO_SEQ


class ProbeArguments(Struct):
    limit: Annotated[int, Meta(ge=1)] = 40


def prune_status(session: Session, _: NoArguments) -> str:
    return run_command(session, "status")


def prune_now(session: Session, _: NoArguments) -> str:
    return run_command(session, "now")


def compact_now(session: Session, arguments: CompactArguments) -> str:
    """dsh-jev-prune makes receipts apart from trims. Here they share a batch, since each rewrite loses the cache."""
    blockers = Counter(assessment.receipt_blocker for assessment in session.assessments().values())
    excluded = ", ".join(f"{reason} {count}" for reason, count in blockers.most_common() if reason)
    lines = [f"Results kept out of receipts: {excluded or 'none'}."]
    if not arguments.dry_run:
        return "\n".join([run_command(session, "now"), *lines])
    plan = session.dry_run()
    receipts = [
        message.text for change in plan.changes if change.reason is Reason.RECEIPT for message in change.messages
    ]
    return "\n".join([dry_run_report(plan), *lines, *receipts])


def restore(session: Session, arguments: SeqArguments) -> str:
    log, messages = session.log, in_view(session)
    hidden = restorable(session)
    if arguments.seq != NO_SEQ:
        origin = named.origin if (named := log.by_seq(arguments.seq)) else None
        stand_in = next((message for message in (*messages, *hidden) if message.origin == origin), None)
        found = [] if stand_in is None else list(behind(stand_in, log)) or [stand_in]
    elif arguments.start != NO_SEQ:
        seqs = range(arguments.start, max(arguments.start, arguments.end) + 1)
        found = [message for message in hidden if (log.seq(message) or 0) in seqs]
    else:
        latest = next((message for message in reversed(messages) if message.origin in log.covers), None)
        found = [] if latest is None else list(behind(latest, log))
    allowed = {message.origin for message in (*messages, *hidden)}
    text = session.edit_state.redactor.text(transcript(message for message in found if message.origin in allowed))
    return text or "Nothing hidden matches. What the user deleted cannot be restored."


def probe_shapes(session: Session, arguments: ProbeArguments) -> str:
    messages = in_view(session)
    lines = [
        f"seq {session.log.seq(message)}: {message.role}/{message.source} "
        f"[{', '.join(type(block).__name__.lower() for block in message.blocks)}]"
        for message in messages[-arguments.limit :]
    ]
    names = sorted({call.name for message in messages for call in message.calls})
    return "\n".join([*lines, f"Tools called: {', '.join(names) or 'none'}."])


JEV_TOOLS = (
    Tool("jev_prune_status", "Report what context pruning has done.", NoArguments, prune_status),
    Tool("jev_prune_now", "Prune old tool output at the next step.", NoArguments, prune_now),
    Tool(
        "jev_compact_now",
        "Turn finished read-only steps into receipts at the next step.",
        CompactArguments,
        compact_now,
    ),
    Tool(
        "jev_restore",
        "Read hidden text by seq or seq range; by default, the latest receipt's.",
        SeqArguments,
        restore,
    ),
    Tool(
        "jev_probe_shapes",
        "List the shapes of the latest messages.",
        ProbeArguments,
        probe_shapes,
    ),
)


def tools_for(settings: Settings) -> list[Tool]:
    return [*CONTEXT_TOOLS, *(JEV_TOOLS if settings.jev_tools else ())]
