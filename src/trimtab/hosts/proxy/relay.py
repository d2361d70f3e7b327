"""Passing a provider's answer on to the client, untouched."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import aiohttp
from aiohttp import web

from trimtab.formats.wire.replies import has_begun, stream_error
from trimtab.hosts.proxy import bodies
from trimtab.hosts.proxy.upstream import passed_on

HEADERS_WAIT_S = (
    2  # Most refusals come at once. After this long the client gets the headers, since it may wait for those.
)
REFUSAL_WAIT_S = 120  # After this long a stream is passed on as it comes, before the client takes it for dead.
MAX_PEEKED_BYTES = 2**20
SMALL_REPLY_BYTES = 2**15  # Reading a smaller stream of events takes less time than handing it to a thread.


class Downstream:
    """The response to the client. Once it is open its status stands, whichever answer of the provider's fills it."""

    def __init__(self, request: web.Request) -> None:
        self._request = request
        self.response = web.StreamResponse()

    @property
    def is_open(self) -> bool:
        return self.response.prepared

    async def open(self, like: aiohttp.ClientResponse, *left_out: str) -> None:
        if not self.is_open:
            self.response = web.StreamResponse(
                status=like.status, reason=like.reason, headers=passed_on(like.headers, *left_out)
            )
            await self.response.prepare(self._request)

    async def end_with(self, data: bytes) -> web.StreamResponse:
        with suppress(ConnectionError):
            await self.response.write_eof(data)
        return self.response

    def break_off(self) -> None:
        """Otherwise the client would take half a reply for a whole one."""
        if self._request.transport:
            self._request.transport.close()


class Answer:
    """A provider's answer, with a copy of the bytes that have been read from it."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.response, self.status = response, response.status
        self._copy = bytearray()

    @property
    def data(self) -> bytes:
        """The bytes so far without their compression, or nothing if they cannot be decompressed."""
        with suppress(ValueError):
            return bodies.decompressed(bytes(self._copy), self.response.headers.get("Content-Encoding", ""))
        return b""

    @property
    def is_small(self) -> bool:
        return len(self._copy) < SMALL_REPLY_BYTES and "Content-Encoding" not in self.response.headers

    async def is_refusal(self, downstream: Downstream) -> bool:
        """A provider may refuse a prompt after a status of success: inside a stream, or in a body of plain JSON."""
        if self.status >= 400:
            await self._peek(HEADERS_WAIT_S)
        if self.status >= 300:
            return True
        if not await self._peek(HEADERS_WAIT_S) and "Content-Encoding" not in self.response.headers:
            await downstream.open(self.response, "content-length")
            await self._peek(REFUSAL_WAIT_S)
        return bool(stream_error(self.data))

    async def _peek(self, timeout_s: float) -> bool:
        """Read an error whole, and a stream while it has only announced a reply. False means that the time ran out."""
        try:
            async with asyncio.timeout(timeout_s):
                while len(self._copy) < MAX_PEEKED_BYTES and (chunk := await self.response.content.readany()):
                    self._copy += chunk
                    if self.response.ok and has_begun(self.data):
                        break
        except TimeoutError:
            return False
        except aiohttp.ClientError:
            pass  # `relay` meets a broken connection again.
        return True

    async def relay(
        self, downstream: Downstream, on_chunk: Callable[[bool], Awaitable[None]] | None = None
    ) -> web.StreamResponse:
        """Leaving before the end closes the upstream connection, which stops the model.

        `on_chunk` is awaited before each piece goes out, and is told whether that is the last one, which may be empty.
        """
        upstream = self.response
        async with upstream:
            try:
                await downstream.open(upstream)
                chunk = bytes(self._copy) or await self._read(keep=on_chunk is not None)
                while True:
                    is_last = upstream.content.at_eof()
                    if on_chunk:
                        await on_chunk(is_last)
                    if is_last:
                        break
                    await downstream.response.write(chunk)
                    chunk = await self._read(keep=on_chunk is not None)
                await downstream.response.write_eof(chunk)
            except (aiohttp.ClientError, ConnectionError):
                downstream.break_off()
        return downstream.response

    async def _read(self, *, keep: bool) -> bytes:
        chunk = await self.response.content.readany()
        if keep and len(self._copy) < bodies.MAX_BODY_BYTES:
            self._copy += chunk
        return chunk
