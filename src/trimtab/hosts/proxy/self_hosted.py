"""Asking a model server that the user runs for its window. llama.cpp, vLLM, SGLang, Ollama and LM Studio can say."""

import asyncio
import ipaddress
import json
import re
import time
from contextlib import suppress
from typing import NamedTuple

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from trimtab.formats.wire.content import Object, count, dig, objects, string
from trimtab.hosts.proxy.upstream import Upstream

TIMEOUT_S = 2
KEPT_S = 60  # The user may restart the server with another window, and Ollama knows one only once a model is loaded.
MAX_ANSWERS = 256
CREDENTIAL_HEADERS = ("authorization", "x-api-key")
# These words are in `owned_by`, in the list of models. Two servers state their windows at an address of their own.
SERVERS = {"llamacpp": None, "vllm": None, "sglang": None, "library": "/api/ps", "organization_owner": "/api/v0/models"}
# Nobody can run these models, so a local address that serves one is a gateway.
_HOSTED_ONLY = re.compile(r"claude|gpt-(?!oss)|gemini|^o\d|deepseek-(chat|reasoner|flash|v4)", re.IGNORECASE)


class ServerAnswer(NamedTuple):
    is_self_hosted: bool = False
    window_tokens: int | None = None


class SelfHostedServers:
    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._answers: dict[tuple[URL, str], tuple[float, ServerAnswer]] = {}

    async def ask(self, api_root: URL, model: str, headers: CIMultiDict[str]) -> ServerAnswer:
        """Only the host that the request itself goes to is asked, and only if it is on this machine or network."""
        if not model or not _is_local(api_root.host or "") or (_HOSTED_ONLY.search(model) and ":" not in model):
            return ServerAnswer()
        expires, answer = self._answers.get((api_root, model), (0.0, ServerAnswer()))
        if expires < time.monotonic():
            credentials = CIMultiDict((name, headers[name]) for name in CREDENTIAL_HEADERS if name in headers)
            with suppress(aiohttp.ClientError, TimeoutError, ValueError):
                async with asyncio.timeout(TIMEOUT_S):
                    answer = await self._ask(api_root, model, credentials)
            if len(self._answers) >= MAX_ANSWERS:
                self._answers.clear()
            self._answers[api_root, model] = time.monotonic() + KEPT_S, answer
        return answer

    async def _ask(self, api_root: URL, model: str, headers: CIMultiDict[str]) -> ServerAnswer:
        listed = await self._models(api_root / "models", headers)
        entry = _entry_for(model, listed) or (listed[0] if len(listed) == 1 else {})
        server = string(entry, "owned_by")
        if own_path := SERVERS.get(server):
            entry = _entry_for(model, await self._models(api_root.with_path(own_path), headers)) or {}
        sizes = (count(entry, key) for key in ("max_model_len", "loaded_context_length", "context_length"))
        window_tokens = count(entry, "meta", "n_ctx") or next(filter(None, sizes), None)
        return ServerAnswer(server in SERVERS or bool(dig(entry, "meta", "n_ctx")), window_tokens)

    async def _models(self, url: URL, headers: CIMultiDict[str]) -> list[Object]:
        async with await self._upstream.send("GET", url, headers, b"") as answer:
            listing = json.loads(await answer.read())
        return objects(dig(listing, "data")) or objects(dig(listing, "models"))


def _entry_for(model: str, entries: list[Object]) -> Object | None:
    names = (model, f"{model}:latest")
    return next((entry for entry in entries if string(entry, "id") in names or string(entry, "name") in names), None)


def _is_local(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".local", ".localhost", ".internal", ".lan"))
