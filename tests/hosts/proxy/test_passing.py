"""What the proxy does to bytes, headers and connections."""

import gzip
import http.client
import json
import socket
import threading
import zlib
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from tests.support.network import Certificate
from tests.support.provider import PATHS, Provider, zstd
from tests.support.proxy import APIS, KEY, Agent, Proxy, fetch, reading, until
from trimtab.errors import TrimtabError
from trimtab.formats.wire.history import MAX_HISTORY_MESSAGES, MAX_NESTING_LEVELS
from trimtab.hosts.proxy.bodies import MAX_BODY_BYTES, MAX_BODY_VALUES
from trimtab.hosts.proxy.routes import Routes

each_api = pytest.mark.parametrize("api", APIS)
CHAT = PATHS["chat"]


def connect(proxy):
    return closing(http.client.HTTPConnection(urlsplit(proxy.root).netloc, timeout=60))


def has_own_shape(response, api):
    error = json.loads(response.data)
    return error["error"]["message"].startswith("trimtab: ") and (error.get("type") == "error") == (api == "messages")


@each_api
def test_a_request_with_nothing_to_change_goes_out_as_it_came(api, start, proxy, provider):
    data = json.dumps(start(api).step(2).body(), indent=3).encode() + b"\r\n"
    headers = {"x-api-key": KEY, "anthropic-beta": "a,b", "cookie": "c=1", "accept-encoding": "gzip"}
    assert fetch(proxy.root, f"{PATHS[api]}?beta=true&q=a%2Fb", data, headers).status == 200
    assert (provider.last.path, provider.last.data) == (f"{PATHS[api]}?beta=true&q=a%2Fb", data)
    assert provider.last.headers == headers | {"host": f"127.0.0.1:{provider.port}", "content-length": str(len(data))}


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"not json",
        b"[]",
        b"\xff\xfe",
        b'{"messages": 1}',
        b'{"messages": [1, null, {"role": []}]}',
    ],
    ids=range(6),
)
def test_a_malformed_request_is_the_providers_to_refuse(data, proxy, provider):
    provider.raw = lambda handler: handler.send(400, b"no")
    assert fetch(proxy.root, CHAT, data).data == b"no" and provider.last.data == data


@pytest.mark.parametrize("method", ["GET", "POST", "DELETE"])
def test_other_paths_pass_through(method, proxy, provider):
    provider.raw = lambda handler: handler.send(201, b"\x00\xff", {"X-Request-Id": "r1"})
    data = b"\x01" * 300_000 if method == "POST" else None
    response = fetch(proxy.root, "/v1/files/a%20b?x=1", data, method=method)
    assert (response.status, response.data, response.headers["X-Request-Id"]) == (201, b"\x00\xff", "r1")
    assert (provider.last.method, provider.last.path, provider.last.data) == (
        method,
        "/v1/files/a%20b?x=1",
        data or b"",
    )


@pytest.mark.parametrize("status", [307, 401, 429, 500, 529])
def test_errors_and_redirects_come_back_unchanged(status, start, provider):
    headers = {"Retry-After": "7", "Location": f"{provider.url}/elsewhere"}
    provider.raw = lambda handler: handler.send(status, b'{"error":  "as it is"}', headers)
    response = start().post()
    assert (response.status, response.data) == (status, b'{"error":  "as it is"}')
    assert {name: response.headers[name] for name in headers} == headers and len(provider.seen) == 1


def test_a_reply_streams_as_it_arrives_and_a_hang_up_cancels_it(start, proxy, provider):
    cancelled = threading.Event()

    def slowly(handler):
        handler.begin(200, {"Content-Type": "text/event-stream", "Connection": "close"})
        handler.wfile.write(b"data: first\n\n")
        if handler.connection.recv(1) == b"":
            cancelled.set()

    provider.raw = slowly
    with connect(proxy) as connection:
        connection.request("POST", CHAT, json.dumps(start().body()))
        with connection.getresponse() as response:
            assert response.read(13) == b"data: first\n\n" and not cancelled.is_set()
    assert cancelled.wait(60)


def test_a_hang_up_before_the_reply_cancels_it_too(start, proxy, provider):
    arrived, cancelled = threading.Event(), threading.Event()
    provider.raw = lambda handler: arrived.set() or (handler.connection.recv(1) == b"" and cancelled.set())
    with connect(proxy) as connection:
        connection.request("POST", CHAT, json.dumps(start().body()))
        assert arrived.wait(60)
    assert cancelled.wait(60)


def test_a_reply_that_breaks_off_is_not_passed_for_whole(start, provider):
    def breaking(handler):
        handler.begin(200, {"Transfer-Encoding": "chunked"})
        handler.wfile.write(b"5\r\ndata:\r\n")
        handler.close_connection = True

    provider.raw = breaking
    with pytest.raises(http.client.IncompleteRead):
        start().post()


def test_usage_is_read_from_a_compressed_reply(start, proxy, provider):
    reply = gzip.compress(b'{"usage": {"prompt_tokens": 50, "completion_tokens": 7}}')
    provider.raw = lambda handler: handler.send(200, reply, {"Content-Encoding": "gzip"})
    assert start().post(**{"Accept-Encoding": "br, gzip"}).data == reply
    assert provider.last.headers["accept-encoding"] == "gzip"
    assert proxy.ctm("getState")["summary"]["total"]["output"] == 7


@pytest.mark.parametrize(
    ("encoding", "compress"), [("gzip", gzip.compress), ("zstd", zstd.compress), ("deflate", zlib.compress)]
)
def test_compressed_requests_are_edited_or_else_untouched(encoding, compress, start, proxy, provider):
    data = compress(json.dumps(start("responses").step(2).body()).encode())
    provider.raw = lambda handler: handler.send(200, b"{}")
    fetch(proxy.root, PATHS["responses"], data, {"Content-Encoding": encoding})
    assert (provider.last.data, provider.last.headers["content-encoding"]) == (data, encoding)
    proxy.edit("delete", "part1 file says")
    fetch(proxy.root, PATHS["responses"], data, {"Content-Encoding": encoding})
    assert "part1 file" not in provider.last.text and "part2 file" in provider.last.text


@pytest.mark.parametrize("encoding", ["gzip", "br"])
def test_a_body_that_cannot_be_decompressed_is_not_sent(encoding, proxy, provider):
    response = fetch(proxy.root, CHAT, b"nonsense", {"Content-Encoding": encoding})
    assert response.status == 400 and has_own_shape(response, "chat") and not provider.seen


@pytest.mark.parametrize(
    ("depth", "status"), [(MAX_NESTING_LEVELS - 3, 200), (MAX_NESTING_LEVELS, 400), (200_000, 400)]
)
def test_nesting_has_a_limit(depth, status, proxy, provider):
    provider.raw = lambda handler: handler.send(200, b"{}")
    data = '{"messages": [{"role": "user", "content": %s}]}' % ("[" * depth + "]" * depth)
    assert fetch(proxy.root, CHAT, data).status == status


@pytest.mark.parametrize(("key", "count"), [("messages", MAX_HISTORY_MESSAGES + 1), ("other", MAX_BODY_VALUES)])
def test_counts_have_limits(key, count, proxy, provider):
    response = fetch(proxy.root, CHAT, f'{{"{key}": [{",".join(["{}"] * count)}]}}')
    assert response.status == 413 and has_own_shape(response, "chat") and not provider.seen


def test_a_body_past_the_limit_is_refused_before_it_is_read(proxy, provider):
    response = fetch(proxy.root, PATHS["messages"], b"{", {"Content-Length": str(MAX_BODY_BYTES + 1)})
    assert response.status == 413 and has_own_shape(response, "messages")
    swollen = zstd.compress(bytes(MAX_BODY_BYTES + 1))
    assert fetch(proxy.root, CHAT, swollen, {"Content-Encoding": "zstd"}).status == 413 and not provider.seen


@pytest.mark.parametrize(
    "headers", [{"Origin": "https://a.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "none"}, {"Host": "a.example"}]
)
def test_web_pages_are_refused(headers, start, provider):
    assert start().post(**headers).status == 403 and not provider.seen


def test_the_page_wants_its_token(proxy, provider):
    assert fetch(proxy.root, "/ctm/view", method="GET").status == 401 and not provider.seen


def test_a_websocket_is_declined(proxy, provider):
    headers = {"Upgrade": "websocket", "Connection": "Upgrade"}
    assert fetch(proxy.root, PATHS["responses"], None, headers, "GET").status == 426 and not provider.seen


def test_a_request_cannot_choose_its_upstream(proxy, provider):
    with Provider() as other:
        for path in (f"{other.url}/v1/models", f"//127.0.0.1:{other.port}/", f"/via/0/http/127.0.0.1:{other.port}/"):
            fetch(proxy.root, path, method="GET", headers={"Host": f"127.0.0.1:{other.port}"})
    assert not other.seen and len(provider.seen) == 3


def test_server_side_history_passes_through_and_the_page_says_why(start, proxy, provider):
    agent, known = start("responses"), set(proxy.sessions)
    for _ in range(14):
        reply = json.loads(agent.post().data)
        assert provider.last.data == agent.sent
        agent.take(reply)
        agent.history, agent.extra = agent.history[-1:], {"previous_response_id": reply["id"]}
    (session,) = set(proxy.sessions) - known
    assert "previous_response_id" in proxy.get(f"/ctm/view?session={session}")


def test_a_dead_upstream_gives_an_error_in_each_apis_shape(home):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with Proxy(f"http://127.0.0.1:{deaf.getsockname()[1]}", home) as proxy:
            for api in APIS:
                response = Agent(proxy, api).post()
                assert response.status == 502 and has_own_shape(response, api)


def test_keys_are_neither_stored_nor_logged(home):
    with Provider(reading) as provider, Proxy(f"{provider.url}/base/", home) as proxy:
        Agent(proxy).step(3).post(f"?key={KEY}")
        with socket.create_connection(("127.0.0.1", urlsplit(proxy.root).port)) as raw:
            raw.sendall(f"POST / HTTP/1.1\r\nAuthorization : Bearer {KEY}\0\r\n\r\n".encode())
            raw.recv(1)
        until(lambda: list(home.glob("status/*/*.json")))
        files = [path for path in home.rglob("*") if path.is_file() and path.suffix != ".part"]
        assert files and not any(KEY.encode() in path.read_bytes() or path.stat().st_mode & 0o077 for path in files)
        assert KEY not in proxy.stop()
    assert provider.last.headers["authorization"] == f"Bearer {KEY}" and provider.last.path.startswith("/base/v1/chat")


def test_the_users_web_proxy_is_used(home):
    with Provider() as upstream, Provider() as web_proxy:
        address = f"https://127.0.0.1:{upstream.port}"
        with Proxy(address, home, environ={"HTTPS_PROXY": web_proxy.url}) as proxy:
            assert Agent(proxy).post().status == 502
    assert (web_proxy.last.method, web_proxy.last.path) == ("CONNECT", f"127.0.0.1:{upstream.port}")
    assert "authorization" not in web_proxy.last.headers


@pytest.mark.parametrize(("variable", "status"), [("SSL_CERT_FILE", 200), ("NODE_EXTRA_CA_CERTS", 200), ("NONE", 502)])
def test_certificates_are_checked_against_the_users_own(variable, status, home, tmp_path):
    own = Certificate(tmp_path)
    with (
        Provider(tls=own.for_server()) as provider,
        Proxy(provider.url, home, environ={variable: str(own.path)}) as proxy,
    ):
        assert Agent(proxy).post().status == status


def test_codexs_own_provider_follows_its_login():
    routes = Routes()
    path = f"{routes.add_openai()}/responses"
    assert str(routes.target(path, {})) == "https://api.openai.com/v1/responses"
    assert str(routes.target(path, {"chatgpt-account-id": "a"})) == "https://chatgpt.com/backend-api/codex/responses"
    assert routes.target("/v1/responses", {}) is None


@pytest.mark.parametrize("address", ["api.example.com", "ftp://example.com", "http://", "http://[", "http://a/?b=c"])
def test_a_bad_upstream_is_refused_by_name(address):
    with pytest.raises(TrimtabError, match="upstream must be an address"):
        Routes().add_default(address)
