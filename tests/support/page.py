"""The page on a real server in a thread, with the test as its host."""

import asyncio
import http.client
import json
import threading
import time
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import urlencode

from aiohttp import web

from tests.support.build import call, injected, listing, person, prompt, reply, result, session_of
from trimtab.cli.serving import listening, page_address
from trimtab.context.entries import Request
from trimtab.context.usage import Usage
from trimtab.conversations.step import take_step
from trimtab.sessions.catalog import Catalog, Listing
from trimtab.web.app import add_page

TOKEN = "a-test-token"
MODEL = "claude-sonnet-4-5"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def request(cached=0, uncached=1000):
    return Request(model=MODEL, time=time.time(), usage=Usage(uncached=uncached, cache_read=cached, output=50))


def read_step(name, cached=0, text=None):
    read = call("read", file_path=f"src/{name}.py")
    return [request(cached), reply(f"Reading {name}.", read), result(read, text or listing(name))]


def small_session(**options):
    """seg-system, then seg-1 to seg-12. The results are seg-4, seg-6 and seg-10."""
    search = call("grep", pattern="gamma")
    return session_of(
        prompt(),
        injected("Today is Monday."),
        person("Fix the parser."),
        *read_step("alpha"),
        *read_step("beta", cached=1000),
        request(2000),
        reply("The parser is **fixed**."),
        person("Now the lexer."),
        request(3000),
        reply("Searching.", search),
        result(search, listing("gamma")),
        request(4000),
        reply("The lexer is fine."),
        person("Thanks."),
        **options,
    )


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class Site(Catalog):
    """It is also the catalog. The first session is the one that calls name unless told otherwise."""

    def __init__(self, sessions, listings):
        self.sessions, self.listed = list(sessions), listings
        self.first = self.sessions[0]
        self.loop = self.root = None

    def listings(self):
        return self.listed or [Listing(session.id, "test") for session in self.sessions]

    def session(self, session_id):
        return next((session for session in self.sessions if session.id == session_id), None)

    @property
    def port(self):
        return int(self.root.rpartition(":")[2])

    def address(self, **query):
        return f"{page_address(self.root, TOKEN, self.first.id)}&{urlencode(query)}"

    def on_loop(self, function, *arguments):
        async def run():
            return function(*arguments)

        return asyncio.run_coroutine_threadsafe(run(), self.loop).result()

    def extend(self, *entries):
        self.on_loop(self.first.extend, entries)
        self.on_loop(self.first.save)

    def step(self, accepted=True):
        """Do what a host does for a request, and return the texts that the model gets."""
        self.on_loop(take_step, self.first, time.time())
        if accepted:
            self.extend(Request(model=MODEL, time=time.time()))
        return [message.text for message in self.first.log.surface]

    def fetch(self, path, body=None, headers=BEARER, method=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read().decode())
        finally:
            connection.close()

    def post(self, op, **fields):
        return self.fetch("/ctm", json.dumps({"op": op, "sessionId": self.first.id, **fields}))

    def state(self, op="getState", **fields):
        return self.post(op, **fields).json["state"]

    def html(self, **query):
        answer = self.fetch(f"/ctm/view?{urlencode({'session': self.first.id, 'redraw': 1, **query})}")
        assert answer.status == 200, answer.text
        return answer.text


@contextmanager
def serving(*sessions, listings=None, embedded=False, port=0):
    site, ready = Site(sessions, listings), threading.Event()

    async def serve():
        app = web.Application()
        add_page(app, site, TOKEN, embedded=embedded)
        async with listening(app, port) as site.root:
            site.loop, site.stopped = asyncio.get_running_loop(), asyncio.Event()
            ready.set()
            await site.stopped.wait()

    thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
    thread.start()
    assert ready.wait(60)
    try:
        yield site
    finally:
        site.loop.call_soon_threadsafe(site.stopped.set)
        thread.join()


@contextmanager
def growing(site, every_s=0.3):
    """The agent adds a step at each interval."""
    stopped = threading.Event()

    def grow():
        while not stopped.wait(every_s):
            site.extend(*read_step("more", text="Short."))

    thread = threading.Thread(target=grow)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
