"""The proxy's one route. A request goes to the engine, then upstream, and the reply streams back untouched."""

import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from trimtab.formats.wire import CHAT, DIALECTS, MESSAGES
from trimtab.formats.wire.content import Object
from trimtab.formats.wire.dialect import Dialect
from trimtab.formats.wire.history import TooDeep, TooLarge
from trimtab.formats.wire.replies import Reply, error_text, read_reply
from trimtab.hosts.loopback import LOOPBACK_HOST
from trimtab.hosts.proxy import bodies
from trimtab.hosts.proxy.callers import caller_of
from trimtab.hosts.proxy.tally import Tally
from trimtab.hosts.proxy.upstream import THREAD_HEADER, Routes, Upstream, passed_on, with_readable_reply
from trimtab.sessions.conversations import Conversations
from trimtab.sessions.turn import Caller, Turn

# They carry a history, and so must carry its changes, but they are no step of the conversation.
ASIDES = ("/count_tokens", "/input_tokens", "/compact")
REFUSALS = (400, 422)

logger = logging.getLogger(__name__)


class Declined(Exception):
    """A request that trimtab answers itself, with an error in the API's own shape."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Outgoing:
    """A request as the client sent it."""

    url: URL
    headers: CIMultiDict[str]
    data: bytes


class Proxy:
    def __init__(self, conversations: Conversations, routes: Routes, warn: Callable[[str], None]) -> None:
        self.caller = Caller()  # what is known about every request
        self.tally = Tally(conversations)
        self._conversations, self._routes, self._warn = conversations, routes, warn
        self._warning: str | None = None

    def mount(self, app: web.Application) -> None:
        """Takes every path that has no route yet."""
        app.cleanup_ctx.append(self._connected)
        app.router.add_route("*", "/{path:.*}", self._handle)

    async def _connected(self, app: web.Application) -> AsyncIterator[None]:
        self._upstream = Upstream()
        yield
        await self._upstream.close()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        path = request.path.rstrip("/")
        api_path = path.rpartition("/")[0] if path.endswith(ASIDES) else path
        dialect = next((dialect for dialect in DIALECTS.values() if api_path.endswith(dialect.path)), None)
        try:
            url = self._admit(request)
            headers = passed_on(request.headers, "host", "expect", THREAD_HEADER)
            if dialect and request.method == "POST":
                outgoing = Outgoing(url, with_readable_reply(headers), await _read(request))
                return await self._converse(request, dialect, outgoing, is_aside=api_path != path)
            body = request.content if request.body_exists else b""
            return await _relay(request, await self._upstream.send(request.method, url, headers, body))
        except Declined as error:
            declined = error
        except TooDeep as error:
            declined = Declined(400, str(error))
        except TooLarge as error:
            declined = Declined(413, str(error))
        except (aiohttp.ClientError, TimeoutError) as error:
            # Others may quote the request's address, and with it a key.
            cause = error if isinstance(error, aiohttp.ClientConnectorError) else type(error).__name__
            declined = Declined(502, f"The upstream {url.host} did not answer: {cause}.")
        dialect = dialect or (MESSAGES if "anthropic-version" in request.headers else CHAT)
        return web.json_response(dialect.error(declined.status, f"trimtab: {declined}"), status=declined.status)

    def _admit(self, request: web.Request) -> URL:
        from_page = "Origin" in request.headers or "Sec-Fetch-Site" in request.headers
        if from_page or not LOOPBACK_HOST.fullmatch(request.headers.get("Host", "")):
            raise Declined(403, "This proxy serves only programs on this machine, and no web pages.")
        if request.headers.get("Upgrade", "").lower() == "websocket":
            raise Declined(426, "Use HTTP: a WebSocket does not carry the whole history.")
        url = self._routes.target(request.rel_url.raw_path_qs, request.headers)
        if url is None:
            raise Declined(404, "No upstream is set for this path.")
        return url

    async def _converse(
        self, request: web.Request, dialect: Dialect, outgoing: Outgoing, *, is_aside: bool
    ) -> web.StreamResponse:
        turn, body = self._open(request, dialect, outgoing, is_aside=is_aside)
        answer = await self._send(outgoing, body)
        if turn is None or turn.conversation is None:
            return await _relay(request, answer)
        if answer.status in REFUSALS and turn.withdraw(time.time()):
            body = turn.written()
            async with answer:
                refusal = error_text(_plain(await answer.read(), answer))
            answer = await self._send(outgoing, body)
            if answer.ok:
                turn.refused_pruning(refusal)
        copy = bytearray()
        if 200 <= answer.status < 300:
            turn.accepted(time.time())
        try:
            return await _relay(request, answer, copy)
        finally:  # also when the client hangs up, as some do at the last event
            self._close(turn, dialect, answer, bytes(copy))

    def _open(
        self, request: web.Request, dialect: Dialect, outgoing: Outgoing, *, is_aside: bool
    ) -> tuple[Turn | None, Object | None]:
        try:
            data = bodies.decompressed(outgoing.data, request.headers.get("Content-Encoding", ""))
        except TooLarge:
            raise
        except ValueError as error:
            raise Declined(400, f"The request cannot be read: {error}.") from error
        if (body := bodies.decoded(data)) is None:
            return None, None  # it is the provider's place to refuse that
        turn = None
        try:
            caller = caller_of(request.headers, dialect, body, self.caller)
            turn = Turn(self._conversations, dialect, body, caller)
            return turn, turn.preview(time.time()) if is_aside else turn.prepare(time.time())
        except (TooDeep, TooLarge):
            raise
        except Exception as error:
            logger.exception("A request could not be prepared")
            own = turn and turn.conversation
            if own:
                own.report("proxy_failed", repr(error))
            if any(held.edit_state.real_edits for held in ([own] if own else self._conversations.resident)):
                message = "This request failed, and was not sent as it came, since it may hold text that you removed."
                raise Declined(500, message) from error
            return None, None

    def _close(self, turn: Turn, dialect: Dialect, answer: aiohttp.ClientResponse, data: bytes) -> None:
        assert turn.conversation
        try:
            if answer.status in REFUSALS:
                turn.refused(error_text(_plain(data, answer)))
            elif turn.request is not None:
                turn.finish(time.time(), read_reply(dialect, _plain(data, answer)) if data else Reply())
                self.tally.count(turn.conversation, turn.request)
        except Exception as error:  # the client has its reply
            logger.exception("A reply could not be logged")
            turn.conversation.report("proxy_failed", repr(error))
        warning = turn.conversation.problems.get("store_unavailable")
        if warning and warning != self._warning:
            self._warn(f"{warning} Nothing more is pruned until it works again.")
        self._warning = warning

    async def _send(self, outgoing: Outgoing, body: Object | None) -> aiohttp.ClientResponse:
        if body is None:
            return await self._upstream.send("POST", outgoing.url, outgoing.headers, outgoing.data)
        headers = passed_on(outgoing.headers, "content-length", "content-encoding")
        return await self._upstream.send("POST", outgoing.url, headers, bodies.encoded(body))


async def _read(request: web.Request) -> bytes:
    bodies.check_size(request.content_length or 0)
    chunks, size = [], 0
    async for chunk in request.content.iter_any():
        chunks.append(chunk)
        bodies.check_size(size := size + len(chunk))
    return b"".join(chunks)


async def _relay(
    request: web.Request, answer: aiohttp.ClientResponse, copy: bytearray | None = None
) -> web.StreamResponse:
    """Leaving before the end closes the upstream connection, which stops the model."""
    response = web.StreamResponse(status=answer.status, reason=answer.reason, headers=passed_on(answer.headers))
    async with answer:
        try:
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                if copy is not None and len(copy) < bodies.MAX_BODY_BYTES:
                    copy += chunk
                await response.write(chunk)
            await response.write_eof()
        except (aiohttp.ClientError, ConnectionError):
            if request.transport:
                request.transport.close()  # so that the client does not take half a reply for a whole one
    return response


def _plain(data: bytes, answer: aiohttp.ClientResponse) -> bytes:
    with suppress(ValueError):
        return bodies.decompressed(data, answer.headers.get("Content-Encoding", ""))
    return b""
