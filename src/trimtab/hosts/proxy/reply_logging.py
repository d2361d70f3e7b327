"""Logging a reply while it streams to the client, and the work that follows it."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from aiohttp import web

from trimtab.conversations.exchange import Exchange
from trimtab.formats.wire.dialect import Dialect
from trimtab.formats.wire.replies import Reply, read_reply
from trimtab.hosts.proxy.relay import Answer, Downstream
from trimtab.hosts.proxy.siblings import Siblings
from trimtab.hosts.proxy.threads import WorkerThreads

PAUSE_AFTER_S = 1.5  # A script goes on sooner than this after a turn, and would only wait for the preparing.


class ReplyLogger:
    def __init__(self, threads: WorkerThreads, siblings: Siblings, on_ended: Callable[[Exchange], None]) -> None:
        self._threads, self._siblings, self._on_ended = threads, siblings, on_ended

    async def relay(
        self, answer: Answer, downstream: Downstream, exchange: Exchange, dialect: Dialect
    ) -> web.StreamResponse:
        threads, accepted_at = self._threads, time.time()
        accepting: Future[None] | None = None
        finishing: Future[None] | None = None
        reply: Reply | None = None

        def read() -> Reply:
            return read_reply(dialect, answer.data)

        def finish() -> None:
            exchange.finish(time.time(), reply or read(), accepted_at, shares_later=True)

        async def on_chunk(is_last: bool) -> None:
            nonlocal accepting, finishing, reply
            if is_last:
                with suppress(Exception):  # The client must get its reply anyway. `finish` logs the same fault.
                    reply = await threads.run(read, is_quick=answer.is_small)
                # Another proxy may get the next request, and must then find the reply in the store.
                if not (reply and exchange.may_store_later(reply) and self._siblings.are_absent()):
                    finishing = threads.later(finish)
                    await asyncio.shield(asyncio.wrap_future(finishing))
            elif accepting is None:
                accepting = threads.later(lambda: exchange.accepted(accepted_at))

        try:
            return await answer.relay(downstream, on_chunk)
        finally:  # This also runs when the client hangs up, as some do at the last event.
            if finishing is None:
                # After a hang-up, slow work on this conversation must not hold up the owner's others.
                has_hung_up = reply is None
                may_hold_up_others = not (has_hung_up and exchange.is_conversation_in_use)
                finishing = threads.later(finish)
                if may_hold_up_others:
                    exchange.conversations.note_unstored_reply(finishing)
            threads.later(partial(self._after_reply, exchange, finishing, asyncio.get_running_loop()))

    def _after_reply(self, exchange: Exchange, finishing: Future[None], loop: asyncio.AbstractEventLoop) -> None:
        def after_pause() -> None:
            if not self._threads.has_stopped:
                self._threads.later(prepare_fold)

        def prepare_fold() -> None:
            if exchange.awaits_person:
                exchange.while_answering(time.time())

        finishing.result()
        if exchange.awaits_person and not loop.is_closed():
            loop.call_soon_threadsafe(loop.call_later, PAUSE_AFTER_S, after_pause)
        self._on_ended(exchange)
        exchange.share_size()
