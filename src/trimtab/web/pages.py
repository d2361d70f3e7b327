"""The routes that answer with HTML, and the files that it loads."""

import json
import math
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec
from aiohttp import web

from trimtab.reports.costs.live_report import LiveReport
from trimtab.reports.costs.standing import Standings
from trimtab.sessions.catalog import Catalog, Listing
from trimtab.web.address import Address
from trimtab.web.ctm.api import find_session
from trimtab.web.front.listing import PAGE_SESSIONS, store_failure, subagents_of
from trimtab.web.front.searching import Found
from trimtab.web.front.session_list import SessionList
from trimtab.web.front.spending import FrontFigures
from trimtab.web.language import choose_language, templates
from trimtab.web.rejection import Rejection
from trimtab.web.session.dialogs import DialogQuestion, moved, preview
from trimtab.web.session.page import SessionPage
from trimtab.web.session.replays import Replays

STATIC_FOLDER = Path(__file__).with_name("static")
# Stated here, because the system's own table is wrong about scripts on some Windows machines.
STATIC_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
LISTINGS_KEPT_S = 5
QUICK_ABOVE_ENTRIES = 500  # A longer session is put on screen first, and assessed when the script asks again.


class Pages:
    def __init__(
        self, catalog: Catalog, replays: Replays, report: LiveReport | None, *, embedded: bool, for_team: bool
    ) -> None:
        self._catalog, self._replays, self._report = catalog, replays, report
        self._embedded, self._for_team = embedded, for_team
        self._listed: tuple[float, Sequence[Listing]] = (-math.inf, ())

    def view(
        self, request: web.Request, body: bytes, figures: FrontFigures | None = None, found: Found | None = None
    ) -> web.Response:
        address = Address.parse(request.query)
        if not address.session:
            return self._list(request, address, figures, found)
        session = find_session(self._catalog, address.session)
        first_paint = "redraw" not in request.query
        quick = first_paint and len(session.log.entries) > QUICK_ABOVE_ENTRIES
        stored_id = session.key.id if session.storage.stored_log else None
        standing = self._report.standings.of(session.id, stored_id) if self._report else None
        page = SessionPage(session, address, self._replays.latest(session), standing, quick=quick)
        listings = () if quick else self._recent_listings()
        subagents = subagents_of(session.id, listings)
        # A host that embeds the page opens the parent itself, whether or not this catalog has met it.
        has_parent = self._embedded or any(listing.id == session.facts.parent_id for listing in listings)
        values = {"page": page, "subagents": subagents, "has_parent": has_parent}
        later_branch = self._catalog.continuation(session)
        response = self._render(request, "session.html", page.address, later_branch=later_branch, **values)
        if not first_paint and page.overview.simulated:
            self._replays.renew(session)
        return response

    def dialog(self, request: web.Request, body: bytes) -> web.Response:
        address = Address.parse(request.query)
        session = find_session(self._catalog, address.session)
        try:
            question = msgspec.convert(json.loads(body), DialogQuestion)
        except (ValueError, RecursionError):
            raise Rejection(400, "invalid request") from None
        if question.session not in ("", session.id):
            question = moved(question, find_session(self._catalog, question.session).view, session.view)
        page = SessionPage(session, Address(session=session.id), quick=True)
        values = {"preview": preview(session, question), "later_branch": self._catalog.continuation(session)}
        return self._render(request, "dialog.html", address, page=page, **values)

    def static(self, request: web.Request, body: bytes) -> web.Response:
        path = STATIC_FOLDER / request.path.rpartition("/")[2]
        return web.Response(body=path.read_bytes(), content_type=STATIC_TYPES[path.suffix], charset="utf-8")

    def failure(self, request: web.Request, status: int, message: str) -> web.Response:
        address = Address(lang=request.query.get("lang", ""), theme=request.query.get("theme", ""))
        response = self._render(request, "failure.html", address, message=message, status=status)
        response.set_status(status)
        return response

    def _list(
        self, request: web.Request, address: Address, figures: FrontFigures | None, found: Found | None
    ) -> web.Response:
        chosen, focus = (figures.chosen, figures.focus) if figures else (address.chosen, None)
        standings = self._report.standings if self._report else Standings(())
        values: dict[str, object] = {
            "listed": SessionList(self._listings(), standings, chosen, address.q, found, focus),
            "chosen": chosen,
            "searches_text": self._report is not None,
            "store_failure": store_failure(self._catalog),
            "left_out": self._report.left_out if self._report else [],
            "page_size": PAGE_SESSIONS,
        }
        return self._render(request, "sessions.html", address, figures=figures, found=found, **values)

    def _listings(self) -> Sequence[Listing]:
        listings = self._catalog.listings()
        return list(map(self._report.priced, listings)) if self._report else listings

    def _recent_listings(self) -> Sequence[Listing]:
        """A catalog may look at thousands of files, which is too much for each click."""
        if time.monotonic() - self._listed[0] > LISTINGS_KEPT_S:
            self._listed = (time.monotonic(), self._listings())
        return self._listed[1]

    def _render(self, request: web.Request, name: str, address: Address, **values: object) -> web.Response:
        language = choose_language(address.lang, request.headers.get("Accept-Language", ""))
        values |= {"address": address, "embedded": self._embedded, "for_team": self._for_team}
        html = templates(language).get_template(name).render(values)
        # A lone surrogate becomes a character reference, which a browser shows as the replacement character.
        return web.Response(body=html.encode(errors="xmlcharrefreplace"), content_type="text/html", charset="utf-8")
