"""The page's routes. They are `/ctm` and all under `/ctm/`, so they can share a server with a host's."""

import logging
from collections.abc import Awaitable, Callable

from aiohttp import web

from trimtab.errors import TrimtabError
from trimtab.sessions.catalog import Catalog
from trimtab.settings.schema import Settings
from trimtab.web.api import Api, reply
from trimtab.web.contract import Failure
from trimtab.web.guard import HEADERS, Guard, Rejection, read_body
from trimtab.web.pages import STATIC_FOLDER, Pages
from trimtab.web.replays import Replays

Handler = Callable[[web.Request, bytes], web.Response]  # it runs through `Catalog.call`, and so maybe in a thread
Stream = Callable[[web.Request], Awaitable[web.StreamResponse]]

logger = logging.getLogger(__name__)


def add_page(app: web.Application, catalog: Catalog, settings: Settings, token: str, *, embedded: bool = False) -> None:
    """Call it before adding a route that matches every path."""
    guard, replays = Guard(token, embedded=embedded), Replays()
    api, pages = Api(catalog), Pages(catalog, replays, embedded=embedded)

    def in_catalog(handler: Handler) -> Stream:
        async def answer(request: web.Request) -> web.Response:
            body = await read_body(request)
            return await catalog.call(lambda: handler(request, body))

        return answer

    routes: dict[str, tuple[str, Stream]] = {
        "/ctm": ("POST", in_catalog(api.ctm)),
        "/ctm/schema.json": ("GET", in_catalog(api.schema)),
        "/ctm/text": ("GET", in_catalog(api.text)),
        "/ctm/image": ("GET", in_catalog(api.image)),
        "/ctm/events": ("GET", api.events),
        "/ctm/view": ("GET", in_catalog(pages.view)),
        "/ctm/dialog": ("POST", in_catalog(pages.dialog)),
        **{f"/ctm/static/{path.name}": ("GET", in_catalog(pages.static)) for path in STATIC_FOLDER.iterdir()},
    }

    def failure(request: web.Request, status: int, message: str) -> web.Response:
        if request.path == "/ctm/view" and "text/html" in request.headers.get("Accept", ""):
            return pages.failure(request, status, message)
        return reply(Failure(ok=False, error=message), status)

    # One entrance, so that no route can be added outside the guard.
    async def enter(request: web.Request) -> web.StreamResponse:
        try:
            guard.admit(request)
            replays.pause()
            if request.path not in routes:
                raise Rejection(404, "There is no such page.")
            method, handler = routes[request.path]
            if request.method != method:
                response: web.StreamResponse = failure(request, 405, f"Use {method} here.")
                response.headers["Allow"] = method
            else:
                response = await handler(request)
            guard.remember(request, response)
        except Rejection as rejection:
            response = failure(request, rejection.status, str(rejection))
        except TrimtabError as error:
            response = failure(request, 500, str(error))
        except Exception as error:
            logger.exception("%s failed", request.path)
            response = failure(request, 500, f"trimtab failed: {error!r}")
        response.headers.update(HEADERS)
        return response

    app.router.add_route("*", "/ctm", enter)
    app.router.add_route("*", "/ctm/{rest:.*}", enter)
    app.on_shutdown.append(api.close)
