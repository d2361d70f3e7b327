"""The service's process: the agents' port, the page's port, and one engine behind them."""

import asyncio
import logging
import os
import socket
import ssl
import sys
from contextlib import suppress
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from trimtab.cli.proxying import Engine, finish, local_engine, page_app
from trimtab.cli.serving import listening, until_stopped
from trimtab.errors import TrimtabError
from trimtab.hosts.error_log import start_error_log
from trimtab.hosts.loopback import LOOPBACK
from trimtab.hosts.proxy.pauses import short_pauses
from trimtab.hosts.proxy.running import SERVICE, announced
from trimtab.hosts.proxy.server import SERVER_OPTIONS
from trimtab.hosts.service.certificates import write_trust_files
from trimtab.hosts.service.control import Health
from trimtab.hosts.service.dsh_copies import renew_plugin_copies
from trimtab.hosts.service.gateway import Gateway
from trimtab.hosts.service.renewal import Renewal
from trimtab.hosts.service.setups.extensions import write_extensions
from trimtab.hosts.service.state import ServiceState, load_state
from trimtab.settings.loading import load, settings_path
from trimtab.settings.schema import Settings
from trimtab.store.records import LOCAL_OWNER

logger = logging.getLogger(__name__)


def run_service(state: ServiceState) -> None:
    for name in [name for name in os.environ if name.startswith(("TRIMTAB_", "XDG_"))]:
        del os.environ[name]  # A manager's own variables must not move the store.
    os.environ.update(state.environ)
    start_error_log(Path(state.home))
    try:
        port = socket.create_server((LOOPBACK, state.port))
    except OSError:
        return  # Another copy of the service was quicker, or whoever asked for this one will find another program.
    # `off` records its change and then looks at the port, so one of the two sees the other, even during a restart.
    if not ((present := load_state(Path(state.home))) and present.needs_service):
        port.close()
        return
    try:
        with port, announced(Path(state.home), f"{state.origin}/", SERVICE):
            write_trust_files(state)
            write_extensions(state)
            renew_plugin_copies(Path(state.home))
            starts_afresh = asyncio.run(_serve(state, port))
    except Exception:
        logger.exception("The service stopped")
        sys.exit(1)
    if starts_afresh:
        command = state.command("run")
        os.execv(command[0], command)


async def _serve(state: ServiceState, port: socket.socket) -> bool:
    """Say whether the service should start afresh."""
    settings = _settings()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(state.key_file)
    with local_engine(settings) as engine:
        gateway = Gateway(state, engine.service, engine.observer.after)
        renewal = Renewal(settings_path(os.environ), lambda: gateway.idle_s() > 0 and _is_all_stored(engine))
        gateway.on_request_ended = renewal.after_request
        token, ended = settings.token or state.token, asyncio.Event()

        @web.middleware
        async def holding_service(request: web.Request, handler: Handler) -> web.StreamResponse:
            with renewal.with_page():
                return await handler(request)

        page = page_app(engine, token, gateway.idle_s)
        page.middlewares.append(holding_service)
        async with listening(page, _page_socket(state)) as page_root:

            async def control(request: web.Request) -> web.Response:
                if not gateway.is_authorised(request):
                    raise web.HTTPNotFound
                if request.match_info["question"] == "wait":
                    with renewal.with_agent():
                        await ended.wait()
                else:
                    renewal.look_for_changes()
                health = Health(os.getpid(), page_root, token, renewal.is_due.is_set())
                return web.Response(body=msgspec.json.encode(health), content_type="application/json")

            app = web.Application()
            app.router.add_get("/via/{secret}/{question:health|wait}", control)
            app.router.add_route("*", "/via/{secret}/{agent}/{rest:.*}", gateway.handle)
            async with listening(app, port, tls=tls, **SERVER_OPTIONS):
                with short_pauses(lambda: gateway.idle_s() > 0):
                    stopped, due = asyncio.create_task(until_stopped()), asyncio.create_task(renewal.is_due.wait())
                    await asyncio.wait([stopped, due], return_when=asyncio.FIRST_COMPLETED)
                ended.set()
            await gateway.close()
        finish(engine)
    return not stopped.done()


def _is_all_stored(engine: Engine) -> bool:
    residents = engine.service.of().memory.of_owner(LOCAL_OWNER)
    return not any(resident.session.storage.is_ahead_of_store for resident in residents)


def _settings() -> Settings:
    """A slip in the settings must not stop every agent. Edits still hold, and `doctor` names the slip."""
    try:
        return load(os.environ)
    except TrimtabError:
        logger.exception("The settings are not valid, so nothing is pruned")
        return Settings(enabled=False)


def _page_socket(state: ServiceState) -> socket.socket:
    with suppress(OSError):
        return socket.create_server((LOOPBACK, state.page_port))
    return socket.create_server((LOOPBACK, 0))
