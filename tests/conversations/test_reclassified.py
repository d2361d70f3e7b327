"""An earlier release took some of the agent's messages for the person's, and let a person reword them."""

import json

from trimtab.conversations.conversations import Conversations
from trimtab.conversations.exchange import Exchange
from trimtab.editing.operations import Replace
from trimtab.formats.wire import MESSAGES, content
from trimtab.sessions.facts import Caller
from trimtab.settings.schema import Settings
from trimtab.store.archive import Archive

NOTIFICATION = (
    "<task-notification>\n<result>A private finding that nobody may see again.</result>\n</task-notification>"
)
TEXTS = ["Start.", "Started.", "And more.", "Waiting.", NOTIFICATION, "It is done.", "Thanks.", "Welcome.", "Next."]


def send(conversations, texts):
    history = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
    body, now = {"model": "claude-sonnet-4-6", "max_tokens": 9, "messages": history}, len(texts)
    exchange = Exchange(conversations, MESSAGES, body, Caller(thread="t")).begin(now)
    exchange.accepted(now)
    return exchange.session, json.dumps(exchange.body or body)


def test_such_a_rewording_holds_after_its_session_is_forgotten(tmp_path, monkeypatch):
    store = Archive(tmp_path / "sessions.db")
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(content, "is_bare_notification", lambda text: False)
        conversations = Conversations("proxy", Settings(), store)
        for length in range(1, len(TEXTS) + 1, 2):
            session, _ = send(conversations, TEXTS[:length])
        segment_id = session.view.segment_id(next(one for one in session.log.surface if one.text == NOTIFICATION))
        session.perform(Replace(session_id=session.id, segment_id=segment_id, content="Mine."), for_real=True)
        assert "private" not in send(conversations, [*TEXTS, "Yes.", "Again."])[1]

    store.forget([summary.key for summary in store.summaries()])
    _, sent = send(Conversations("proxy", Settings(), store), [*TEXTS, "Yes.", "Again.", "Yes.", "Once more."])
    assert "private" not in sent
