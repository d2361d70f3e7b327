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

if TYPE_CHECKING:
    from trimtab.sessions.session import Session

FOLDER_NAME = "status"
KEPT_FOR_S = 7 * 86_400


class Status(Struct, frozen=True, kw_only=True):
    """None means that a figure is unknown."""

    time: float = 0
    is_main: bool = True  # The conversation is neither a subagent's nor a side request, such as for a title.
    context_tokens: int | None = None
    limit_tokens: int | None = None
    cost_usd: float | None = None
    is_cost_guessed: bool = False
    is_cost_partial: bool = False
    saved_usd: float | None = None
    is_dry_run: bool = False
    refetches: int = 0  # So often the model restored a cut result, or repeated the call that gave it.
    cache_warm_until: float | None = None


def status_of(session: "Session") -> Status:
    from trimtab.models.pricing import PriceList
    from trimtab.pruning.accounting.prompt_size import prompt_size

    requests, model, savings = [sent.request for sent in session.log.requests], session.model, session.savings()
    is_free = session.facts.learned.is_self_hosted
    cost, last = PriceList(session.settings).cost(requests), requests[-1] if requests else None
    is_cached = bool(session.log.usage.cache_read or session.log.usage.cache_write)
    return Status(
        time=time.time(),
        is_main=session.facts.parent_id is None and bool(last and last.tools_tokens),
        context_tokens=prompt_size(session.log).used_tokens,
        limit_tokens=model.limit_tokens,
        cost_usd=0 if is_free else cost.usd,
        is_cost_guessed=bool(cost.guessed_usd) and not is_free,
        is_cost_partial=bool(cost.unpriced_calls) and not is_free,
        saved_usd=savings.net_usd,
        refetches=savings.restores + savings.repeats,
        is_dry_run=session.settings.dry_run,
        cache_warm_until=last.time + model.cache.ttl_s if last and last.time and is_cached else None,
    )


def write_status(home: Path, agent_session_id: str | None, conversation_id: str, status: Status) -> None:
    """`home` is the store's folder. It never raises, since a request must not fail for the sake of a status line."""
    folder = home / FOLDER_NAME / _file_name(agent_session_id or conversation_id)
    with suppress(OSError):
        if not folder.is_dir():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _remove_old(folder.parent)
        unfinished = folder / f"{os.getpid()}-{threading.get_ident()}.part"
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
        main = max(statuses, key=lambda status: (status.is_main, status.time))
    except (OSError, ValueError):
        return None
    return structs.replace(
        main,
        cost_usd=_sum_of_known([status.cost_usd for status in statuses]),
        is_cost_guessed=any(status.is_cost_guessed for status in statuses),
        is_cost_partial=any(status.is_cost_partial for status in statuses),
        saved_usd=_sum_of_known([status.saved_usd for status in statuses]),
        refetches=sum(status.refetches for status in statuses),
    )


def _sum_of_known(amounts: list[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


def _file_name(name: str) -> str:
    return hashlib.blake2b(name.encode(errors="replace"), digest_size=10).hexdigest()


def _remove_old(root: Path) -> None:
    for folder in root.iterdir():
        if time.time() - folder.stat().st_mtime > KEPT_FOR_S:
            shutil.rmtree(folder, ignore_errors=True)
