import json
import sys

import pytest

from tests.support.build import call, listing, person, prompt, reply, result, session_of, step
from tests.support.jev import Jev, answers
from trimtab.context.message import Role
from trimtab.context.tokens import estimate_tokens
from trimtab.conversations.step import take_step
from trimtab.pruning.plan import Verdict
from trimtab.store.sessions import Store


@pytest.fixture
def jev():
    with Jev() as server:
        yield server


def reads(count):
    return [entry for n in range(count) for entry in step(listing(f"part{n}", 60), text=f"Reading part {n}.")]


def judged(jev, *entries, **options):
    defaults = {"judge": "jev", "jev_api_key": "dummy", "jev_base_url": jev.url, "jev_retry_base_ms": 0}
    return session_of(*entries, window=1_000_000, **defaults | options)


def start(jev, count=3, **options):
    return judged(jev, prompt(), person("fix the parser"), *reads(count), **options)


def settle(session):
    """One step, then wait for the answers that it asked for."""
    changes = take_step(session, now=0)
    session.judge.wait()
    session.refresh()
    return changes


def verdicts(session):
    return session.judge.verdicts(session.log)


def origins(session):
    return [message.origin for message in session.log.surface if message.role is Role.TOOL]


def test_a_key_in_the_environment_does_not_choose_jev(jev, monkeypatch):
    monkeypatch.setenv("TYPESAFE_API_KEY", "dummy")
    session = start(jev, judge="local")
    take_step(session, now=0)
    assert (session.judge, jev.requests) == (None, [])


def test_both_questions_come_with_criteria_and_the_answers_reach_pruning(jev):
    session = start(jev, jev_base_url=f"{jev.url}/v1/systemone")
    settle(session)
    (request,) = jev.requests
    assert (request["path"], request["authorization"]) == ("/v1/systemone", "Bearer dummy")
    assert "fix the parser" in request["state"]
    assert all(set(question["criteria"]) == {"true", "false"} for question in request["questions"].values())
    assert verdicts(session) == dict.fromkeys(origins(session), Verdict(0.25, 0.25))
    assert {assessment.judge for assessment in session.assessments().values()} == {"jev"}


def test_only_what_is_missing_is_asked_also_after_a_restart(jev, home):
    settle(start(jev, store=Store(home / "store.db")))
    session = judged(jev, *reads(1), store=Store(home / "store.db"))
    settle(session)
    settle(session)
    assert [len(request["questions"]) for request in jev.requests] == [6, 2]
    assert len(verdicts(session)) == 4


def test_a_new_goal_renews_the_verdicts(jev):
    session = start(jev)
    settle(session)
    session.extend([person("now write the docs")])
    assert verdicts(session) == {}
    jev.respond = lambda body: (200, answers(body, lambda name: 0.75))
    settle(session)
    assert set(verdicts(session).values()) == {Verdict(0.75, 0.75)}


def test_a_judge_that_hangs_holds_up_no_step_and_its_late_answer_rewrites_nothing(jev):
    jev.open.clear()
    session = start(jev, count=14, soft_limit=8000)
    assert take_step(session, now=0) and session.judge.busy
    sent = list(session.log.surface)
    jev.open.set()
    session.judge.wait()
    assert verdicts(session)
    assert (take_step(session, now=1), session.log.surface.messages) == ((), sent)


def test_every_result_asked_about_is_in_a_state_that_fits(jev):
    session = start(jev, count=90, jev_max_state_tokens=1500, jev_max_request_tokens=3000)
    settle(session)
    assert len(verdicts(session)) == 90
    for request in jev.requests:
        assert all(f"[result {name.partition('_')[2]}]" in request["state"] for name in request["questions"])
        assert estimate_tokens(request["state"]) <= 1500
        assert estimate_tokens(request["state"] + json.dumps(request["questions"])) <= 3000


def test_secrets_and_lone_surrogates_never_leave(jev):
    asked = call("read", file_path="a.env", token="hunter2hunter2")
    output = f"ERROR API_KEY=hunter2hunter2 \ud83d\n{listing('env')}"
    session = judged(
        jev, person("use password=hunter2hunter2"), reply("sk-hunter2hunter2hunter2", asked), result(asked, output)
    )
    settle(session)
    assert verdicts(session) and "hunter2" not in json.dumps(jev.requests)


@pytest.mark.parametrize(
    ("status", "body", "attempts"),
    [
        *((status, {"detail": "no"}, 1) for status in (400, 401, 403, 404)),
        (422, {"detail": [{"loc": ["body"], "msg": "bad", "type": "value_error"}]}, 1),
        *((status, {}, 3) for status in (429, 500, 529)),
        (200, b"<html>", 1),
        (200, {"model": "m", "answers": {}}, 1),
        (200, {"model": "m", "answers": {"x": {"noul": 0.5}}, "usage": {"input_tokens": 1, "output_tokens": 0}}, 1),
    ],
)
def test_after_an_error_the_local_judge_answers_and_jev_gets_a_rest(jev, status, body, attempts):
    jev.respond = lambda _: (status, body)
    session = start(jev, count=14, soft_limit=8000)
    assert settle(session)
    settle(session)
    assert (len(jev.requests), "judge_failed" in session.problems) == (attempts, True)
    assert {assessment.judge for assessment in session.assessments().values()} == {"local"}


def test_a_timeout_is_reported(jev):
    jev.open.clear()
    session = start(jev, jev_timeout_ms=50, jev_max_retries=0)
    settle(session)
    assert "timed out" in session.problems["judge_failed"]


def test_a_dead_server_is_reported():
    with Jev() as gone:
        pass
    session = start(gone)
    settle(session)
    assert "cannot be reached" in session.problems["judge_failed"]


def test_a_missing_key_or_sdk_is_reported(jev, monkeypatch):
    session = start(jev, jev_api_key="")
    settle(session)
    assert "TYPESAFE_API_KEY" in session.problems["judge_failed"]
    monkeypatch.setitem(sys.modules, "trimtab.judges.jev.service", None)
    session = start(jev)
    settle(session)
    assert "extra `jev`" in session.problems["judge_failed"]


@pytest.mark.parametrize("refusal", [(400, {"detail": {"error_type": "max_tokens_exceeded"}}), (413, {})])
def test_an_oversize_request_shrinks(jev, refusal):
    jev.respond = lambda body: refusal if len(body["questions"]) > 16 else (200, answers(body))
    session = start(jev, count=40)
    settle(session)
    assert (len(verdicts(session)), session.problems) == (40, {})
    assert [len(request["questions"]) for request in jev.requests[:3]] == [60, 30, 15]


def test_one_failed_batch_does_not_stop_the_others(jev):
    jev.respond = lambda body: (422, {}) if len(jev.requests) == 1 else (200, answers(body))
    session = start(jev, count=40)
    settle(session)
    assert list(verdicts(session)) == origins(session)[30:]


def test_answers_that_are_missing_or_out_of_range_are_dropped(jev):
    def respond(body):
        reply = answers(body, lambda name: 1.7 if name.startswith("effect") else 0.5)
        del reply["answers"][next(iter(body["questions"]))]
        return 200, reply

    jev.respond = respond
    session = start(jev)
    settle(session)
    assert verdicts(session) == dict.fromkeys(origins(session)[1:], Verdict(needed=0.5))
    assert "4 of its answers" in session.problems["judge_failed"]
