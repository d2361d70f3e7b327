"""The proxy's one route. A request goes to the engine, then upstream, and the reply streams back untouched.

The event loop moves the bytes, and decodes small bodies. Matching, planning and SQL all run in the service's threads.
"""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from trimtab.context.redaction import Redactor
from trimtab.conversations.conversations import Conversations
from trimtab.conversations.exchange import NOT_SENT, Exchange
from trimtab.conversations.outages import MayResendRemoved
from trimtab.conversations.removals import may_have_edits
from trimtab.conversations.service import Service
from trimtab.formats.wire import CHAT, DIALECTS, MESSAGES
from trimtab.formats.wire.content import string
from trimtab.formats.wire.dialect import Dialect
from trimtab.formats.wire.history import TooDeep, TooLarge
from trimtab.hosts.loopback import LOOPBACK_HOST
from trimtab.hosts.proxy import bodies
from trimtab.hosts.proxy.agents import default_limits
from trimtab.hosts.proxy.callers import LimitsFinder, caller_of
from trimtab.hosts.proxy.network import Network
from trimtab.hosts.proxy.pauses import short_pauses
from trimtab.hosts.proxy.recent_bodies import RecentBodies
from trimtab.hosts.proxy.relay import Answer, Downstream
from trimtab.hosts.proxy.reply_logging import ReplyLogger
from trimtab.hosts.proxy.routes import Routes, UnknownProvider
from trimtab.hosts.proxy.self_hosted import SelfHostedServers
from trimtab.hosts.proxy.siblings import Siblings
from trimtab.hosts.proxy.threads import WorkerThreads
from trimtab.hosts.proxy.upstream import LOGGED_HEADER, MAX_HEADER_BYTES, Upstream, passed_on, with_readable_reply
from trimtab.matching.match import Threads
from trimtab.quota.readings import from_headers
from trimtab.sessions.facts import Caller
from trimtab.store.records import LOCAL_OWNER

# These requests carry a history, and so must carry its changes, but they are no step of the conversation.
SIDE_REQUESTS = ("/count_tokens", "/input_tokens", "/compact")
REDIRECTS_WITH_BODY = (307, 308)
REDIRECTED = (
    "The upstream redirects this request, and the agent would follow with text that you removed. "
    "Give trimtab the address that it redirects to."
)
SMALL_BODY_BYTES = 2**20  # Decoding a smaller body takes less time than handing it to a thread is worth.
PREPARE_AFTER_S = 0.02  # A provider that answers sooner leaves no idle time for preparing the next plan.
# The server that holds the proxy must pass bodies on as they came, and take large headers.
SERVER_OPTIONS: dict[str, Any] = {
    "auto_decompress": False,
    "max_line_size": MAX_HEADER_BYTES,
    "max_field_size": MAX_HEADER_BYTES,
}

logger = logging.getLogger(__name__)


class Declined(Exception):
    """A request that trimtab answers itself, with an error in the API's own shape."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class RawRequest:
    url: URL
    headers: CIMultiDict[str]
    data: bytes
    is_redacted: bool = False


def local_owner(request: web.Request) -> str:
    if not LOOPBACK_HOST.fullmatch(request.headers.get("Host", "")):
        raise Declined(403, "This proxy serves only programs on this machine.")
    return LOCAL_OWNER


class Proxy:
    def __init__(
        self,
        service: Service,
        routes: Routes,
        on_ended: Callable[[Exchange], None],
        owner_of: Callable[[web.Request], str] = local_owner,
        own_headers: tuple[str, ...] = (),
    ) -> None:
        """`on_ended` runs in a thread after each exchange. `own_headers` are for trimtab, and are not passed on."""
        self.caller = Caller()  # This is known about every request.
        self.on_begun: Callable[[Exchange, float], None] = lambda exchange, duration_s: None
        self.limits_of: LimitsFinder = default_limits
        self.upstream = Upstream(Network(os.environ))
        self.recent_bodies = RecentBodies()  # The proxies of one process may share this.
        self._self_hosted = SelfHostedServers(self.upstream)
        self._service, self._routes, self._on_ended, self._owner_of = service, routes, on_ended, owner_of
        self._own_headers = ("host", "expect", *own_headers)
        self._siblings = Siblings(service.store.database.folder)
        self._threads = WorkerThreads(service.executor)
        self._replies = ReplyLogger(self._threads, self._siblings, on_ended)
        self._open_requests, self._last_ended_at = 0, time.monotonic()

    def idle_s(self) -> float:
        return 0 if self._open_requests else time.monotonic() - self._last_ended_at

    def mount(self, app: web.Application) -> None:
        """It takes every path that has no route yet."""
        app.cleanup_ctx.append(self._connected)
        app.router.add_route("*", "/{path:.*}", self.handle)

    async def _connected(self, app: web.Application) -> AsyncIterator[None]:
        with short_pauses(lambda: not self._open_requests, for_team=self._owner_of is not local_owner):
            yield
        await self.close()

    async def close(self) -> None:
        self._threads.has_stopped = True
        await self.upstream.close()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        self._open_requests += 1
        try:
            return await self._answer(request)
        finally:
            self._open_requests -= 1
            self._last_ended_at = time.monotonic()

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        path = request.path.rstrip("/")
        api_path = path.rpartition("/")[0] if path.endswith(SIDE_REQUESTS) else path
        dialect = next((dialect for dialect in DIALECTS.values() if api_path.endswith(dialect.path)), None)
        try:
            headers = passed_on(request.headers, *self._own_headers)
            conversations, url = self._admit(request, headers)
            if LOGGED_HEADER in request.headers and conversations.owner == LOCAL_OWNER:
                return await self._pass_on(request, conversations, url, headers)
            if dialect and request.method == "POST":
                if self._siblings.serves(url):
                    headers[LOGGED_HEADER] = "1"
                sent = RawRequest(url, with_readable_reply(headers), await _read(request))
                started = time.monotonic()
                exchange = await self._begin(request, conversations, dialect, sent, is_side_request=api_path != path)
                if exchange:
                    self.on_begun(exchange, time.monotonic() - started)
                elif redactor := await self._threads.run(conversations.redactor):
                    sent = await self._threads.run(lambda: _redacted(sent, redactor))
                return await self._converse(request, exchange, dialect, sent)
            return await self._pass_on(request, conversations, url, headers)
        except Declined as error:
            declined = error
        except (TooDeep, UnknownProvider) as error:
            declined = Declined(400, str(error))
        except TooLarge as error:
            declined = Declined(413, str(error))
        except MayResendRemoved as error:
            declined = Declined(503, str(error))
        except (aiohttp.ClientError, TimeoutError) as error:
            # Other errors may quote the request's address, and with it a key.
            cause = error if isinstance(error, aiohttp.ClientConnectorError) else type(error).__name__
            declined = Declined(502, f"The upstream {url.host} did not answer: {cause}.")
        dialect = dialect or (MESSAGES if "anthropic-version" in request.headers else CHAT)
        return web.json_response(dialect.error(declined.status, f"trimtab: {declined}"), status=declined.status)

    async def _pass_on(
        self, request: web.Request, conversations: Conversations, url: URL, headers: CIMultiDict[str]
    ) -> web.StreamResponse:
        """A request without a history, such as for embeddings or a batch, is changed only if it holds a secret."""
        body: bytes | aiohttp.StreamReader = request.content if request.body_exists else b""
        is_redacted = False
        if request.body_exists and (redactor := await self._threads.run(conversations.redactor)):
            whole = RawRequest(url, headers, await _read(request))
            sent = await self._threads.run(lambda: _redacted(whole, redactor))
            headers, body, is_redacted = sent.headers, sent.data, sent.is_redacted
        response = await self.upstream.send(request.method, url, headers, body)
        return await _answer_of(response, withholds_text=is_redacted).relay(Downstream(request))

    def _admit(self, request: web.Request, outgoing: CIMultiDict[str]) -> tuple[Conversations, URL]:
        if "Origin" in request.headers or "Sec-Fetch-Site" in request.headers:
            raise Declined(403, "This proxy serves only programs, and no web pages.")
        owner = self._owner_of(request)
        if request.headers.get("Upgrade", "").lower() == "websocket":
            raise Declined(426, "Use HTTP: a WebSocket does not carry the whole history.")
        url = self._routes.target(request.rel_url.raw_path_qs, outgoing)
        if url is None:
            raise Declined(404, "No upstream is set for this path.")
        return self._service.of(owner), url

    async def _begin(
        self,
        request: web.Request,
        conversations: Conversations,
        dialect: Dialect,
        sent: RawRequest,
        *,
        is_side_request: bool,
    ) -> Exchange | None:
        """None means that the request goes on as it came, and is not logged."""
        is_small = len(sent.data) < SMALL_BODY_BYTES and "Content-Encoding" not in sent.headers
        # A team's conversations are too many to remember.
        decode = bodies.decoded
        if conversations.owner == LOCAL_OWNER:
            decode = partial(self.recent_bodies.decoded, history_key=dialect.history_key)
        body = await self._threads.run(lambda: decode(_decompressed(sent)), is_quick=is_small)
        if body is None:
            return None  # It is the provider's place to refuse that.
        api_root = sent.url.with_path(sent.url.path.rpartition(dialect.path)[0] or "/")
        model_facts = await self._self_hosted.ask(api_root, string(body, "model"), sent.headers)

        def begin() -> Exchange | None:
            caller = Caller()
            try:
                known = replace(
                    self.caller, model_facts=model_facts, is_key_unchecked=conversations.owner != LOCAL_OWNER
                )
                caller = caller_of(request.headers, dialect, body, known, self.limits_of)
                exchange = Exchange(conversations, dialect, body, caller, in_threads=True)
            except (TooDeep, TooLarge):
                raise
            except Exception as error:
                logger.exception("A request could not be read")
                if may_have_edits(conversations, None, Threads(caller.thread)):
                    raise MayResendRemoved(NOT_SENT) from error
                return None
            return exchange.begin(time.time(), is_side_request=is_side_request)

        await conversations.replies_stored()
        return await self._threads.run(begin)

    async def _converse(
        self, request: web.Request, exchange: Exchange | None, dialect: Dialect, sent: RawRequest
    ) -> web.StreamResponse:
        if exchange is None or exchange.session is None:
            return await (await self._send(sent, exchange)).relay(Downstream(request))
        preparing = asyncio.get_running_loop().call_later(
            PREPARE_AFTER_S, self._threads.later, lambda: exchange.while_answering(time.time())
        )
        downstream, refusal = Downstream(request), None
        try:
            while await (answer := await self._send(sent, exchange)).is_refusal(downstream):
                refusal = answer if answer.response.ok or refusal is None else refusal
                if not await self._threads.run(lambda: exchange.refused(time.time(), answer.status, answer.data)):
                    self._threads.later(lambda: self._on_ended(exchange))
                    if answer.response.ok or not downstream.is_open:
                        return await answer.relay(downstream)
                    answer.response.release()
                    return await downstream.end_with(refusal.data)
                answer.response.release()
                if downstream.is_open:  # Its headers have promised a stream that is not compressed.
                    sent.headers["Accept-Encoding"] = "identity"
            return await self._replies.relay(answer, downstream, exchange, dialect)
        except (aiohttp.ClientError, TimeoutError, MayResendRemoved):
            if refusal is None or not downstream.is_open:
                raise
            return await downstream.end_with(refusal.data)
        finally:
            preparing.cancel()

    async def _send(self, sent: RawRequest, exchange: Exchange | None) -> Answer:
        headers, data = sent.headers, sent.data
        if exchange and (body := exchange.body) is not None:
            headers = passed_on(headers, "content-length", "content-encoding")
            data = await self._threads.run(lambda: bodies.encoded(body), is_quick=len(data) < SMALL_BODY_BYTES)
        response = await self.upstream.send("POST", sent.url, headers, data)
        if exchange:
            exchange.metered = from_headers(response.headers)
        return _answer_of(response, withholds_text=exchange.withholds_text if exchange else sent.is_redacted)


def _answer_of(response: aiohttp.ClientResponse, *, withholds_text: bool) -> Answer:
    """A client follows a redirect by itself, past trimtab and with its own body."""
    if withholds_text and response.status in REDIRECTS_WITH_BODY:
        response.release()
        raise MayResendRemoved(REDIRECTED)
    return Answer(response)


async def _read(request: web.Request) -> bytes:
    bodies.check_size(request.content_length or 0)
    chunks, size = [], 0
    async for chunk in request.content.iter_any():
        chunks.append(chunk)
        bodies.check_size(size := size + len(chunk))
    return b"".join(chunks)


def _redacted(sent: RawRequest, redactor: Redactor) -> RawRequest:
    data = _decompressed(sent)
    redacted = bodies.redacted(data, redactor)
    if redacted is data:
        return sent
    return RawRequest(sent.url, passed_on(sent.headers, "content-length", "content-encoding"), redacted, True)


def _decompressed(sent: RawRequest) -> bytes:
    try:
        return bodies.decompressed(sent.data, sent.headers.get("Content-Encoding", ""))
    except TooLarge:
        raise
    except ValueError as error:
        raise Declined(400, f"The request cannot be read: {error}.") from error
