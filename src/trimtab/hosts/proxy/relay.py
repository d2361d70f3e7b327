"""Passing a provider's answer on to the client, untouched."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import aiohttp
from aiohttp import web

from trimtab.formats.wire.replies import has_begun
from trimtab.hosts.proxy import bodies
from trimtab.hosts.proxy.upstream import passed_on

PEEK_TIMEOUT_S = 2  # A provider refuses a prompt at once. After this long the stream is passed on as it comes.
MAX_PEEKED_BYTES = 2**20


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

    async def peek(self) -> None:
        """Read an error whole, and a stream for as long as it has only announced a reply and may still refuse."""
        with suppress(TimeoutError, aiohttp.ClientError):  # `relay` meets a broken connection again.
            async with asyncio.timeout(PEEK_TIMEOUT_S):
                while len(self._copy) < MAX_PEEKED_BYTES and (chunk := await self.response.content.readany()):
                    self._copy += chunk
                    if self.response.ok and has_begun(self.data):
                        return

    async def relay(
        self, request: web.Request, on_chunk: Callable[[bool], Awaitable[None]] | None = None
    ) -> web.StreamResponse:
        """Leaving before the end closes the upstream connection, which stops the model.

        `on_chunk` is awaited before each piece goes out, and is told whether that is the last one, which may be empty.
        """
        upstream = self.response
        response = web.StreamResponse(status=self.status, reason=upstream.reason, headers=passed_on(upstream.headers))
        async with upstream:
            try:
                await response.prepare(request)
                chunk = bytes(self._copy) or await self._read(keep=on_chunk is not None)
                while True:
                    is_last = upstream.content.at_eof()
                    if on_chunk:
                        await on_chunk(is_last)
                    await response.write(chunk)
                    if is_last:
                        break
                    chunk = await self._read(keep=on_chunk is not None)
                await response.write_eof()
            except (aiohttp.ClientError, ConnectionError):
                if request.transport:
                    request.transport.close()  # Otherwise the client would take half a reply for a whole one.
        return response

    async def _read(self, *, keep: bool) -> bytes:
        chunk = await self.response.content.readany()
        if keep and len(self._copy) < bodies.MAX_BODY_BYTES:
            self._copy += chunk
        return chunk
