"""A proxy and its page on one server, for `trimtab proxy` and `trimtab wrap`."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from typing import NamedTuple

import click
from aiohttp import web

from trimtab.cli.serving import listening, page_address, page_token, until_stopped
from trimtab.conversations.service import Service
from trimtab.hosts.proxy import HOST
from trimtab.hosts.proxy.agents.installed import InstalledLimits
from trimtab.hosts.proxy.observer import LocalObserver
from trimtab.hosts.proxy.routes import Routes
from trimtab.hosts.proxy.running import announced
from trimtab.hosts.proxy.server import SERVER_OPTIONS, Proxy
from trimtab.past.discovery import Places
from trimtab.reports.costs.live_report import LiveReport
from trimtab.settings.folders import store_path
from trimtab.settings.schema import Settings
from trimtab.store.expiry import expiring, size_advice
from trimtab.store.sessions import Store
from trimtab.web.app import add_page


class Engine(NamedTuple):
    service: Service
    observer: LocalObserver


class Served(NamedTuple):
    proxy: Proxy
    root: str
    page: str


async def run_proxy(settings: Settings, port: int, upstream: str | None) -> None:
    routes = Routes()
    routes.add_default(upstream)
    logging.getLogger("aiohttp.server").disabled = True  # It would quote a malformed request's keys.
    with local_engine(settings, _say) as engine:
        async with serving(engine, routes, port, "proxy") as served:
            served.proxy.limits_of = InstalledLimits(os.environ)
            lines = f"ANTHROPIC_BASE_URL={served.root}\nOPENAI_BASE_URL={served.root}/v1\nThe page: {served.page}"
            asyncio.get_running_loop().call_soon(click.echo, lines)  # The signal handlers are in place by then.
            await until_stopped()
        _say(summary(engine, is_brief=False))


@contextmanager
def local_engine(settings: Settings, warn: Callable[[str], None] = lambda _: None) -> Iterator[Engine]:
    path = store_path(os.environ)
    with closing(Service(HOST, settings, Store(path))) as service, expiring(service.store, settings.keep_days):
        yield Engine(service, LocalObserver(service.of(), path.parent, warn))


def page_app(engine: Engine, token: str, idle_s: Callable[[], float]) -> web.Application:
    app, settings = web.Application(), engine.service.settings
    # The agents' own logs are left out, because to read them here would slow the agent's requests.
    stored = Places.of_store(store_path(os.environ))
    report = LiveReport(stored, os.environ, settings, idle_s)
    add_page(app, engine.service.of(), token, report=report, environ=os.environ)
    return app


@asynccontextmanager
async def serving(engine: Engine, routes: Routes, port: int, command: str) -> AsyncIterator[Served]:
    proxy, token = Proxy(engine.service, routes, engine.observer.after), page_token(engine.service.settings)
    proxy.mount(app := page_app(engine, token, proxy.idle_s))
    async with listening(app, port, **SERVER_OPTIONS) as root:
        page = page_address(root, token)
        with announced(store_path(os.environ).parent, page, command):
            yield Served(proxy, root, page)
    finish(engine)


def finish(engine: Engine) -> None:
    """Log the last replies, and show them in the status line."""
    engine.service.executor.shutdown()
    engine.observer.write_statuses()


def summary(engine: Engine, *, is_brief: bool) -> str:
    advice = size_advice(store_path(os.environ), engine.service.settings.keep_days)
    return " ".join(filter(None, [engine.observer.tally.line(is_brief=is_brief), advice]))


def _say(text: str) -> None:
    click.echo(f"trimtab: {text}", err=True)
