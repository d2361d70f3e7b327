"""Three replicas behind a round-robin serve 200 conversations of 20 owners, while they and the database are killed."""

import http.client
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest

from tests.support.provider import Provider
from tests.support.proxy import APIS, Agent, file_text, reading, until
from tests.support.team import Person, Replica, RoundRobin

OWNERS, CONVERSATIONS, STEPS, DELETE_STEP = 20, 200, 7, 3
FLAGS = ("--soft-limit", "3000", "--cache-hit", "0")
RETRY_AFTER_S = 0.2
GONE = (OSError, http.client.HTTPException)


class PatientAgent(Agent):
    """It retries as real clients do, after a broken connection or a 503."""

    def run(self, arguments):
        return file_text(self.name + arguments["path"], 40)

    def post(self):
        for _ in range(600):
            with suppress(*GONE):
                if (response := super().post()).status != 503:
                    return response
            time.sleep(RETRY_AFTER_S)
        raise AssertionError("the service did not come back")


def delete(server, key, text, acknowledged):
    """A person also tries again, if the page does not answer."""
    for _ in range(5):
        person = Person(SimpleNamespace(root=server.root), key)
        with suppress(*GONE):
            if any(person.delete(session, text) for session in person.sessions()):
                acknowledged.add(text)
                return


def converse(server, number, acknowledged):
    # The capital keeps a marker's id, which has only small letters and digits, from passing for such a name.
    key, name = f"sk-owner-{number % OWNERS}", f"o{number % OWNERS}C{number}x"
    agent = PatientAgent(server, APIS[number % 3], f"Task {name}.", thread=f"t{number // OWNERS}", name=name)
    agent.key = key
    for step in range(STEPS):
        agent.step()
        if step == DELETE_STEP and number % 7 == 0:
            delete(server, key, f"{name}part{DELETE_STEP} file", acknowledged)


def run(postgres, replica_count, disturb):
    """Return the share of prompt tokens that hit the cache."""
    store, acknowledged, leaks, totals, lock = postgres.new_database(), set(), [], [0, 0, 0], threading.Lock()

    def check(seen):
        status, reply = answer(seen)
        names = set(re.findall(r"o(\d+)C\d+x", seen.text))
        with lock:
            leaks.extend(text for text in tuple(acknowledged) if text in seen.text)
            leaks.extend([seen.refusal] if seen.refusal else [])
            leaks.extend([names] if names != {seen.headers["authorization"].rpartition("-")[2]} else [])
            totals[:] = totals[0] + 1, totals[1] + seen.hit, totals[2] + seen.tokens
        return status, reply

    with ExitStack() as stack:
        provider = stack.enter_context(Provider(reading))
        answer, provider.answer, provider.keeps = provider.answer, check, False
        replicas = [stack.enter_context(Replica(store, provider.url, *FLAGS)) for _ in range(replica_count)]
        server, pool = RoundRobin(replicas), stack.enter_context(ThreadPoolExecutor(8))
        running = [pool.submit(converse, server, number, acknowledged) for number in range(CONVERSATIONS)]
        disturb(replicas, lambda requests: until(lambda: totals[0] >= requests, 600))
        for conversation in running:
            conversation.result()
        for owner in range(OWNERS):
            page = replicas[0].get("/ctm/view", Authorization=f"Bearer sk-owner-{owner}").data.decode()
            assert set(re.findall(r"Task o(\d+)C", page)) == {str(owner)}
    assert leaks == [] and len(acknowledged) >= CONVERSATIONS // 14
    return totals[1] / totals[2]


@pytest.mark.timeout(1200)
def test_nothing_is_lost_or_mixed_and_the_cache_hits_as_with_one_server(postgres):
    def kill_and_restart(replicas, after):
        for replica, requests in zip(replicas, (200, 500, 1100), strict=True):
            after(requests)
            replica.kill()
            replica.start()
            if replica is replicas[1]:
                after(800)
                postgres.stop()
                postgres.start()

    alone, together = run(postgres, 1, lambda replicas, after: None), run(postgres, 3, kill_and_restart)
    print(f"Cache hits: {alone:.2%} with one server, and {together:.2%} with three.")
    assert together >= alone - 0.02
