"""The child's side of the plugin: the sessions that DSH has shown it, and the route for DSH's hooks."""

import hmac
import json
from collections.abc import Callable, Mapping, Sequence

import msgspec
from aiohttp import web

from trimtab.compat.jev_prune.tools import tools_for
from trimtab.context.check import HostCapabilities
from trimtab.context.message import Source
from trimtab.hosts.dsh.mirror import Mirror
from trimtab.hosts.dsh.protocol import Greeting, Update
from trimtab.sessions.catalog import Catalog, Listing
from trimtab.sessions.session import Session
from trimtab.settings.loading import SettingsError, load, print_warning, store_path
from trimtab.settings.schema import Settings
from trimtab.store.sessions import SessionKey, Store
from trimtab.tools.definitions import run_tool
from trimtab.tools.status import COMMAND_HINT, run_command

MAX_UPDATE_BYTES = 2**30
KEPT_PAST_SESSIONS = 8  # the plugin sends any other again when it is wanted
COMMANDS = {"trimtab": "Show or steer context pruning", "jev": "The same as /trimtab"}

HOOKS: dict[str, Callable[[Mirror, Update], object]] = {
    "sync": lambda mirror, update: None,
    "prompt": lambda mirror, update: mirror.prompt(),
    "step": lambda mirror, update: mirror.step(update.incoming),
    "tool": lambda mirror, update: run_tool(
        mirror.session,
        update.tool,
        update.arguments if isinstance(update.arguments, dict) else None,
        tools_for(mirror.session.settings),
    ),
    "command": lambda mirror, update: run_command(mirror.session, update.input),
}


class Host(Catalog):
    """Also the page's catalog."""

    def __init__(self, greeting: Greeting, environ: Mapping[str, str]) -> None:
        self._greeting = greeting
        self._store = Store(store_path(environ))
        self._mirrors: dict[str, Mirror] = {}  # the least recently used first
        self._bad_settings: str | None = None
        try:
            if not isinstance(greeting.config, dict | None):
                raise SettingsError("The plugin's config must be a mapping of settings.")
            self.settings = load(environ, plugin_row=greeting.config)
        except SettingsError as error:
            # To exit would also take the tab away, and with it the place to say this.
            self._bad_settings = f"{error} Nothing is pruned until this is mended and DSH is started again."
            self.settings = Settings(enabled=False)
            print_warning(self._bad_settings)

    def offer(self) -> dict[str, object]:
        """What the plugin registers with DSH."""
        return {
            "tools": [
                {"name": tool.name, "description": tool.description, "parameters": tool.schema}
                for tool in tools_for(self.settings)
            ],
            "commands": [
                {"name": name, "description": description, "input": {"hint": COMMAND_HINT}}
                for name, description in COMMANDS.items()
            ],
        }

    def app(self) -> web.Application:
        app = web.Application(client_max_size=MAX_UPDATE_BYTES)
        app.router.add_post(f"/dsh/{{hook:{'|'.join(HOOKS)}}}", self._answer)
        return app

    def session(self, session_id: str) -> Session | None:
        mirror = self._mirrors.get(session_id)
        return mirror.session if mirror else None

    def listings(self) -> Sequence[Listing]:
        return [_listing(mirror) for mirror in reversed(self._mirrors.values())]

    async def _answer(self, request: web.Request) -> web.Response:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, f"Bearer {self._greeting.token}".encode()):
            raise web.HTTPUnauthorized
        # The standard library's JSON, since it takes lone surrogates.
        update = msgspec.convert(json.loads(await request.read()), Update)
        mirror = self._mirror(update)
        if mirror is None:
            return web.json_response({"resend": True})
        mirror.update(update)
        answer = HOOKS[request.match_info["hook"]](mirror, update)
        return web.json_response({"answer": msgspec.to_builtins(answer)})

    def _mirror(self, update: Update) -> Mirror | None:
        """None if the events do not follow on from those that are here."""
        session_id = update.header["id"]
        mirror = self._mirrors.get(session_id)
        if update.start != (mirror.reader.next_seq if mirror else 0):
            if mirror is None or update.start:
                return None
            mirror.restart(update.header)
        mirror = self._mirrors.pop(session_id, None) or self._open(session_id, update)
        past = [key for key, other in self._mirrors.items() if not other.live and not other.session.watchers]
        for key in past[:-KEPT_PAST_SESSIONS]:
            del self._mirrors[key]
        self._mirrors[session_id] = mirror
        return mirror

    def _open(self, session_id: str, update: Update) -> Mirror:
        session = Session(SessionKey("dsh", session_id), HostCapabilities(writable=False), self.settings, self._store)
        session.refresh()
        mirror = Mirror(session, update.header)
        if self._bad_settings:
            session.report("bad_settings", self._bad_settings)
        if failure := self._greeting.last_failure:
            mirror.notice("plugin_restarted", f"trimtab was started again, because {failure}.")
        return mirror


def _listing(mirror: Mirror) -> Listing:
    session, header = mirror.session, mirror.reader.header
    typed = (message.text for message in session.log.surface if message.source is Source.PERSON)
    return Listing(
        id=session.id,
        agent=session.facts.agent,
        first_prompt=next(typed, ""),
        project=header.cwd,
        model=session.facts.model,
        time=session.log.requests[-1].request.time if session.log.requests else None,
        cost_usd=session.cost_usd,
        parent_id=header.parent_session,
    )
