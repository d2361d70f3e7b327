"""The service's one route. It gives each process of an agent a proxy of its own, as `trimtab wrap` would have."""

import asyncio
import hmac
import os
import re
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

from aiohttp import web
from yarl import URL

from trimtab.conversations.exchange import Exchange
from trimtab.conversations.service import Service
from trimtab.errors import TrimtabError
from trimtab.formats.wire import CHAT, MESSAGES
from trimtab.hosts.proxy.agents import AGENTS
from trimtab.hosts.proxy.agents.launch import Invocation
from trimtab.hosts.proxy.credentials import credentials_in
from trimtab.hosts.proxy.network import Network
from trimtab.hosts.proxy.recent_bodies import RecentBodies
from trimtab.hosts.proxy.routes import Routes
from trimtab.hosts.proxy.server import Proxy
from trimtab.hosts.service.claude_address import claude_address
from trimtab.hosts.service.processes import AgentProcess, process_behind, run_name
from trimtab.hosts.service.setups import PROXIED
from trimtab.hosts.service.state import DEFAULT_ROUTE, DOCTOR, Originals, ServiceState, load_state
from trimtab.sessions.facts import Caller

_SPELT_OUT = re.compile(r"/(https?)/(.+)", re.DOTALL)


class AgentRoutes(Routes):
    """Reads the upstream from the path, as `ServiceState.address` wrote it there."""

    def __init__(
        self, state: ServiceState, agent: str, process: AgentProcess | None, hidden_address: str | None = None
    ) -> None:
        super().__init__()
        self._state, self._agent, self._process = state, agent, process
        self._hidden_address = hidden_address
        for has_chatgpt_login in (False, True):
            self.add_openai(has_chatgpt_login)

    def target(self, path: str, headers: Mapping[str, str]) -> URL | None:
        rest = path.removeprefix(f"{self._state.prefix}/{self._agent}")
        if found := _SPELT_OUT.fullmatch(rest):
            return URL(f"{found[1]}://{found[2]}", encoded=True)
        if self._agent == "claude" and rest.startswith(f"/{DEFAULT_ROUTE}/"):
            routes, keys = Routes(), set(credentials_in(rest, headers))
            routes.add_default(self._hidden_address or claude_address(self._state, self._process, keys))
            return routes.target(rest.removeprefix(f"/{DEFAULT_ROUTE}"), headers)
        return super().target(rest, headers)


@dataclass(frozen=True)
class Client:
    agent: str
    process: AgentProcess | None
    proxy: Proxy


class Gateway:
    def __init__(self, state: ServiceState, service: Service, on_ended: Callable[[Exchange], None]) -> None:
        self._state, self._service, self._on_ended = state, service, on_ended
        self._clients: list[Client] = []
        self._by_connection: WeakKeyDictionary[asyncio.BaseTransport, Client] = WeakKeyDictionary()
        self._finding, self._recent_bodies = asyncio.Lock(), RecentBodies()
        self._open_requests, self._last_ended_at = 0, time.monotonic()
        self.on_request_ended: Callable[[], None] = lambda: None

    def idle_s(self) -> float:
        return 0 if self._open_requests else time.monotonic() - self._last_ended_at

    def is_authorised(self, request: web.Request) -> bool:
        return hmac.compare_digest(request.match_info["secret"].encode(errors="replace"), self._state.secret.encode())

    async def handle(self, request: web.Request) -> web.StreamResponse:
        agent = request.match_info["agent"]
        if not self.is_authorised(request) or agent not in (*PROXIED, DOCTOR):
            raise web.HTTPNotFound
        self._open_requests += 1
        try:
            return await (await self._client_of(request, agent)).proxy.handle(request)
        except TrimtabError as error:
            dialect = MESSAGES if "anthropic-version" in request.headers else CHAT
            return web.json_response(dialect.error(400, f"trimtab: {error}"), status=400)
        finally:
            self._open_requests -= 1
            self._last_ended_at = time.monotonic()
            self.on_request_ended()

    async def close(self) -> None:
        for client in self._clients:
            await client.proxy.close()

    async def _client_of(self, request: web.Request, agent: str) -> Client:
        if (connection := request.transport) is None:
            raise web.HTTPBadRequest
        if (client := self._by_connection.get(connection)) and client.agent == agent:
            return client
        ends = connection.get_extra_info("peername"), connection.get_extra_info("sockname")
        async with self._finding:
            await self._drop_ended()
            client = await asyncio.to_thread(self._find, agent, *ends)
            if client not in self._clients:
                self._clients.append(client)
        self._by_connection[connection] = client
        return client

    async def _drop_ended(self) -> None:
        for client in [one for one in self._clients if one.process and not one.process.process.is_running()]:
            self._clients.remove(client)
            await client.proxy.close()

    def _find(self, agent: str, peer: tuple[str, int], own: tuple[str, int]) -> Client:
        process = process_behind(peer, own, [one.process.process.pid for one in self._clients if one.process])
        known = (client for client in self._clients if (client.agent, client.process) == (agent, process))
        return next(known, None) or self._new_client(agent, process)

    def _new_client(self, agent: str, process: AgentProcess | None) -> Client:
        if agent == DOCTOR:
            return self._doctors_client(process)
        state = load_state(Path(self._state.home))  # Another agent may have been turned on meanwhile.
        if state is None or agent not in state.agents:
            raise TrimtabError(f"It has been turned off for {AGENTS[agent].title}. Start the agent again.")
        is_agent = process is not None and (agent == "pi" or process.is_named(agent))  # It may be a web proxy.
        environ = process.environ if process and is_agent else {**os.environ, **state.network}
        invocation = Invocation(
            shutil.which(agent, path=environ.get("PATH")) or agent,
            process.argv[1:] if process and is_agent else (),
            environ,
            cwd=process.folder if process and is_agent else state.folder,
            originals=Originals(state),
        )
        profile = PROXIED[agent].profile(invocation)
        proxy = Proxy(self._service, AgentRoutes(state, agent, process, profile.hidden_address), self._on_ended)
        proxy.upstream.network = Network(profile.network)
        proxy.recent_bodies = self._recent_bodies
        proxy.limits_of = lambda _: profile.limits
        proxy.caller = Caller(
            agent=AGENTS[agent].name,
            run=profile.run or run_name(process.process.pid if process else 0),
            project=str(invocation.cwd) if is_agent and not profile.serves_many_folders else None,
            restore_tool=profile.restore_tool,
        )
        return Client(agent, process, proxy)

    def _doctors_client(self, process: AgentProcess | None) -> Client:
        if process is None:
            raise TrimtabError("This system does not show the service which program calls it.")
        proxy = Proxy(self._service, AgentRoutes(self._state, DOCTOR, process), lambda _: None)
        proxy.upstream.network = Network({"no_proxy": "*"})
        return Client(DOCTOR, process, proxy)
