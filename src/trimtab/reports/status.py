"""The present state of each live conversation, in a small file that `trimtab status` can read without the engine.

The files of one agent's session, its subagents included, share a folder. They hold figures and no conversation's text.
"""

import hashlib
import os
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct, structs

from trimtab.billing.totals import sum_of_known

if TYPE_CHECKING:
    from trimtab.sessions.session import Session

FOLDER_NAME = "status"
RECENT_REQUESTS = 50
KEPT_FOR_S = 7 * 86_400


class Status(Struct, frozen=True, kw_only=True):
    """None means that a figure is unknown."""

    time: float = 0
    thread: str | None = None  # A subagent's is not the id of the agent's session.
    has_tools: bool = True  # A side request, such as for a title, has none.
    context_tokens: int | None = None
    limit_tokens: int | None = None
    cost_usd: float | None = None
    is_cost_guessed: bool = False
    is_cost_partial: bool = False
    saved_usd: float | None = None  # In a dry run, this is what pruning would have saved.
    saved_tokens: int = 0
    subscription: str | None = None  # It paid for the last request, so no money was saved.
    metered_saving_usd: float | None = None  # See `Total`.
    is_dry_run: bool = False
    refetches: int = 0  # So often the model restored a cut result, or repeated the call that gave it.
    cache_warm_until: float | None = None
    is_through_trimtab: bool = True  # Otherwise the figures are the agent's own.


def status_of(session: "Session", would_save_usd: float | None = None) -> Status:
    """`would_save_usd` is for a dry run."""
    from trimtab.pruning.accounting.prompt_size import prompt_size
    from trimtab.sessions.rows import session_total

    recent = [sent.request for sent in session.log.requests[-RECENT_REQUESTS:]]
    model, total = session.model, session_total(session)
    is_cached = any(request.usage and (request.usage.cache_read or request.usage.cache_write) for request in recent)
    last_s = recent[-1].time if recent else None
    return Status(
        time=time.time(),
        has_tools=session.profile.has_tools,
        thread=session.thread,
        context_tokens=prompt_size(session.log).used_tokens,
        limit_tokens=model.limit_tokens,
        cost_usd=total.cost.usd,
        is_cost_guessed=bool(total.cost.guessed_usd),
        is_cost_partial=bool(total.cost.unpriced_calls),
        saved_usd=would_save_usd if session.settings.dry_run else total.saved_usd,
        saved_tokens=total.saving.tokens,
        subscription=recent[-1].subscription if recent else None,
        metered_saving_usd=total.metered_saving_usd,
        refetches=total.saving.refetches,
        is_dry_run=session.settings.dry_run,
        cache_warm_until=last_s + model.cache.ttl_s if last_s and is_cached else None,
    )


def write_status(home: Path, agent_session_id: str | None, conversation_id: str, status: Status) -> None:
    """`home` is the store's folder. It never raises, since a request must not fail for the sake of a status line."""
    folder = home / FOLDER_NAME / _file_name(agent_session_id or conversation_id)
    with suppress(OSError):
        if not folder.is_dir():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _remove_old(folder.parent)
        unfinished = folder / f"{os.getpid()}-{threading.get_ident()}.part"
        unfinished.touch(mode=0o600)
        unfinished.write_bytes(msgspec.json.encode(status))
        unfinished.replace(folder / f"{_file_name(conversation_id)}.json")


def read_status(home: Path, agent_session_id: str | None) -> Status | None:
    """The main conversation's context, with the money of its whole session. Without an id, the latest session."""
    try:
        if agent_session_id:
            folder = home / FOLDER_NAME / _file_name(agent_session_id)
        else:
            folder = max((home / FOLDER_NAME).iterdir(), key=lambda path: path.stat().st_mtime)
        statuses = [msgspec.json.decode(path.read_bytes(), type=Status) for path in folder.glob("*.json")]
        main = max(statuses, key=lambda one: (_file_name(one.thread or "") == folder.name, one.has_tools, one.time))
    except (OSError, ValueError):
        return None
    return structs.replace(
        main,
        cost_usd=sum_of_known([status.cost_usd for status in statuses]),
        is_cost_guessed=any(status.is_cost_guessed for status in statuses),
        is_cost_partial=any(status.is_cost_partial for status in statuses),
        saved_usd=sum_of_known([status.saved_usd for status in statuses]),
        saved_tokens=sum(status.saved_tokens for status in statuses),
        metered_saving_usd=sum_of_known([status.metered_saving_usd for status in statuses]),
        refetches=sum(status.refetches for status in statuses),
    )


def _file_name(name: str) -> str:
    return hashlib.blake2b(name.encode(errors="replace"), digest_size=10).hexdigest()


def _remove_old(root: Path) -> None:
    for folder in root.iterdir():
        if time.time() - folder.stat().st_mtime > KEPT_FOR_S:
            shutil.rmtree(folder, ignore_errors=True)
