"""The routes for scripts and for the page's own script: operations, whole texts and events."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from aiohttp import web

from trimtab.context.message import Message, Opaque
from trimtab.editing import operations as ops
from trimtab.editing.operations import AnyOperation, HideTools, Notice
from trimtab.editing.view import View
from trimtab.sessions.catalog import Catalog
from trimtab.sessions.session import Session
from trimtab.web.address import Address
from trimtab.web.ctm import contract
from trimtab.web.ctm.state import state
from trimtab.web.guard import HEADERS
from trimtab.web.rejection import Rejection
from trimtab.web.session.images import image_of
from trimtab.web.session.tool_definitions import hide_tools

EVENT_GAP_S = 0.1  # A burst of changes within this time becomes one event.
# Nothing announces some changes, such as another process's edit or a new log file, so the streams look this often.
SESSION_POLL_S, LIST_POLL_S = 1, 3
FOR_THE_MODEL = (ops.Replace, ops.Delete, ops.Rollback, ops.Restore, ops.Undo, ops.Revert, ops.BringBack)


class Api:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._streams: set[asyncio.Event] = set()
        self._closing = False

    def ctm(self, envelope: contract.Envelope, operation: AnyOperation | None) -> tuple[Notice | None, web.Response]:
        """After a redaction, the caller must clean the store."""
        session = find_session(self._catalog, envelope.session_id, status=500)  # This is dsh-ctm's status.
        if isinstance(operation, HideTools):
            notice: Notice | None = hide_tools(session, operation)
        else:
            notice = (
                Notice("error", "unknown_op") if operation is None else session.perform(operation, cleans_store=False)
            )
        if notice and notice.kind == "ok" and isinstance(operation, FOR_THE_MODEL):
            notice = self._unless_left(session, notice)
        return notice, reply(contract.Success(ok=True, state=state(session, notice, brief=envelope.brief)))

    def _unless_left(self, session: Session, notice: Notice) -> Notice:
        """Without a thread, the later branch may as well be a fork that runs beside this one."""
        has_thread = session.thread is not None
        later = self._catalog.continuation(session) if has_thread else None
        return Notice("warn", "branch_left", {"sessionId": later}) if later else notice

    def schema(self, request: web.Request, body: bytes) -> web.Response:
        return web.json_response(contract.json_schema())

    def text(self, request: web.Request, body: bytes) -> web.Response:
        """A segment's whole text, as a JSON string, since that can hold a lone surrogate."""
        view = find_session(self._catalog, request.query.get("session", "")).view
        segment_id = request.query.get("segment", "")
        message = _find_message(view, segment_id, Address.parse(request.query).request)
        return web.json_response(view.editable_text(message) if request.query.get("editable") else message.text)

    def image(self, request: web.Request, body: bytes) -> web.Response:
        """The image that is one block of one version of a message."""
        session = find_session(self._catalog, request.query.get("session", ""))
        message = session.view.log.messages.get(request.query.get("message", ""))
        blocks = {str(at): block for at, block in enumerate(message.blocks if message else ())}
        block = blocks.get(request.query.get("block", ""))
        image = image_of(block, session.facts.attachments_folder) if isinstance(block, Opaque) else None
        if image is None or (data := image.read()) is None:
            raise Rejection(404, "This session has no such image.")
        return web.Response(body=data, content_type=image.media_type)

    async def events(self, request: web.Request) -> web.StreamResponse:
        """Server-sent events: the session's version, at once and after each change. Without a session, the list's."""
        changed = asyncio.Event()
        if not request.query.get("session"):
            return await self._stream(request, changed, lambda: hash(tuple(self._catalog.listings())), None)
        session = await self._catalog.call(lambda: find_session(self._catalog, request.query["session"]))
        loop = asyncio.get_running_loop()

        def on_change() -> None:
            loop.call_soon_threadsafe(changed.set)

        def version() -> str:
            session.refresh()  # Another process may share the store.
            return f"{session.version} {self._catalog.continuation(session) or ''}".strip()

        session.watchers.add(on_change)
        try:
            return await self._stream(request, changed, version, session)
        finally:
            session.watchers.discard(on_change)

    async def _stream(
        self, request: web.Request, changed: asyncio.Event, version: Callable[[], object], session: Session | None
    ) -> web.StreamResponse:
        response, sent = web.StreamResponse(headers={**HEADERS, "Content-Type": "text/event-stream"}), None
        self._streams.add(changed)
        try:
            await response.prepare(request)
            while not self._closing:
                was_notified = changed.is_set()
                changed.clear()
                present = await self._catalog.call(version, session)
                event = f"data: {present}" if was_notified or present != sent else ":"
                sent = present
                await response.write(f"{event}\n\n".encode())
                await asyncio.sleep(EVENT_GAP_S)
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), SESSION_POLL_S if session else LIST_POLL_S)
        except ConnectionError:
            pass
        finally:
            self._streams.discard(changed)
        return response

    async def close(self, app: web.Application) -> None:
        """End the streams, which would otherwise hold up the server's exit."""
        self._closing = True
        for changed in self._streams:
            changed.set()


def _find_message(view: View, segment_id: str, request_number: int | None) -> Message:
    if request_number is None:
        row = view.find(segment_id)
        found = [row.message if row else view.named(segment_id)]
    else:
        requests = view.log.requests[request_number - 1 : request_number]
        seen = (message for sent in requests for message in view.log.surface_at(sent.position))
        found = [message for message in seen if view.segment_id(message) == segment_id]
    if not found or found[-1] is None:
        raise Rejection(404, f"This session has no segment {segment_id!r}.")
    return found[-1]


def reply(body: contract.Success | contract.Failure, status: int = 200) -> web.Response:
    return web.Response(body=contract.encode(body), status=status, content_type="application/json")


def read_operation(body: bytes) -> tuple[contract.Envelope, AnyOperation | None]:
    try:
        return contract.decode(body)
    except ValueError:
        raise Rejection(400, "invalid request") from None


def find_session(catalog: Catalog, session_id: str, status: int = 404) -> Session:
    session = catalog.session(session_id)
    if session is None:
        raise Rejection(status, f"There is no session {session_id[:200]!r}.")
    session.refresh()
    return session
