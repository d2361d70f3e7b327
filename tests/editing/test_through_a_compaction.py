"""Edits hold through a client's own compaction. Each history here has the shape that the real client sends."""

import json
from contextlib import closing

import pytest

from trimtab.conversations.conversations import Conversations
from trimtab.conversations.exchange import Exchange
from trimtab.conversations.following import FORGOTTEN_WORDING
from trimtab.editing import operations as ops
from trimtab.formats.wire import CHAT
from trimtab.formats.wire.replies import read_reply
from trimtab.sessions.facts import Caller
from trimtab.settings.schema import Settings
from trimtab.store.archive import Archive
from trimtab.tools.restore import SearchArguments, context_search

SECRET = "The quince is under the third stone."
WORDING = "It is somewhere in the garden."
REMINDER = "<system-reminder>Sign your commits.</system-reminder>"
CONTEXT = "<environment_context>The folder is /garden.</environment_context>"
CLAUDE_SUMMARY = "This session is being continued from a previous conversation that ran out of context.\n{}\nGo on."
CODEX_SUMMARY = "Another language model started to solve this problem. Here is its summary:\n{}"
PI_SUMMARY = "The conversation history before this point was compacted into this summary:\n\n<summary>\n{}\n</summary>"
OPENCODE_QUESTION = "What did we do so far?"
each_edit = pytest.mark.parametrize("wording", [None, WORDING], ids=["deleted", "reworded"])


def user(text):
    return {"role": "user", "content": text}


def answer(text):
    return {"role": "assistant", "content": text}


class Client:
    def __init__(self, store):
        self.store, self.history, self.thread, self.session = store, [], "one", None
        self.conversations = Conversations("proxy", Settings(), store)

    def send(self, *added, reply=None, tools=({"type": "function", "function": {"name": "read"}},)):
        """Return the messages that the provider gets, as JSON. Without a `reply`, the turn is left running."""
        self.history = [*self.history, *added]
        body = {"model": "deepseek-v4-pro", "messages": self.history, "tools": list(tools)}
        exchange = Exchange(self.conversations, CHAT, body, Caller(thread=self.thread)).begin(0)
        choices = [{"message": answer(reply), "finish_reason": "stop"}] if reply else []
        exchange.finish(0, read_reply(CHAT, json.dumps({"choices": choices}).encode()))
        self.session = exchange.session or self.session
        self.history = self.history + [answer(reply)] * bool(reply)
        return json.dumps((exchange.body or body)["messages"], ensure_ascii=False)

    def compact(self, *history, **options):
        self.history = []
        return self.send(*history, **options)

    def retell(self, text):
        """pi asks for a summary in one text, and does not name its session."""
        self.thread = None
        return self.compact(user(text), tools=())

    def edit(self, text, wording):
        session = self.session
        target = session.view.segment_id(next(one for one in session.view.surface if text in one.text))
        names = {"session_id": session.id, "segment_id": target}
        with self.conversations.working(session):
            operation = ops.Replace(content=wording, **names) if wording else ops.Delete(**names)
            assert session.perform(operation, for_real=True).kind == "ok"

    def go_on(self, then, wording):
        """Return what stands for the person's wording from then on."""
        if then == "forked":
            self.thread = "fork"
        if then == "forgotten":
            self.forget()
        return wording and (FORGOTTEN_WORDING if then == "forgotten" else wording)

    def forget(self):
        self.store.forget(self.store.keys(""))
        self.conversations = Conversations("proxy", Settings(), self.store)


@pytest.fixture
def client(tmp_path):
    with closing(Archive(tmp_path / "store.db")) as store:
        yield Client(store)


def assert_edited(sent, wording, *kept):
    assert SECRET not in sent
    assert all(text in sent for text in (*kept, wording or ""))


@each_edit
@pytest.mark.parametrize("then", ["sent", "waiting", "forked", "forgotten"])
def test_the_reply_that_claude_code_keeps_ahead_of_its_opening_reminder(then, wording, client):
    client.send(user(REMINDER), user("Where is the quince?"), reply=SECRET)
    client.edit(SECRET, wording)
    if then != "waiting":
        assert_edited(client.send(user("Write a summary."), reply="<summary>We talked.</summary>"), wording)
    if then == "forked":
        client.thread = "fork"
    if then == "forgotten":
        client.forget()
    sent = client.compact(user(CLAUDE_SUMMARY.format("We talked.")), answer(SECRET), user(REMINDER), user("And now?"))
    assert_edited(sent, wording if then != "forgotten" else None, "And now?")


@each_edit
@pytest.mark.parametrize("moment", ["in a turn", "between turns"])
@pytest.mark.parametrize("then", ["resumed", "forked", "forgotten"])
def test_a_prompt_that_codex_keeps_ahead_of_its_moved_context(then, moment, wording, client):
    client.send(user(CONTEXT), user(SECRET), reply="I see.")
    client.send(user("Dig there."), reply="I have dug.")
    client.edit(SECRET, wording)
    client.send(user("Write a summary."), reply="We dug.")
    if then == "forked":
        client.thread = "fork"
    if then == "forgotten":
        client.forget()
    summary, prompts = user(CODEX_SUMMARY.format("We dug.")), [user(SECRET), user("Dig there.")]
    if moment == "in a turn":
        sent = client.compact(prompts[0], user(CONTEXT), prompts[1], summary)
    else:
        sent = client.compact(*prompts, summary, user(CONTEXT), user("And now?"))
    assert_edited(sent, wording if then != "forgotten" else None, "Dig there.", CONTEXT, "We dug.")
    assert len(client.session.edit_state.edits) == 1  # So one undo brings the prompt back.


def test_of_two_equal_prompts_that_codex_keeps_only_the_deleted_one_stays_out(client):
    client.send(user(CONTEXT), user("Dig."), reply="I have dug.")
    client.send(user("Look."), reply="I see.")
    client.send(user("Dig."), reply="I have dug again.")
    client.edit("Dig.", None)
    for summary in ("We dug.", "We dug on."):
        client.send(user("Write a summary."), reply=summary)
        sent = client.compact(*map(user, ("Dig.", "Look.", "Dig.", CODEX_SUMMARY.format(summary), CONTEXT)))
        assert sent.count("Dig.") == 1 and sent.index("Look.") < sent.index("Dig.")


@each_edit
def test_a_long_prompt_that_codex_keeps_without_its_middle(wording, client):
    long = f"{SECRET} " + " ".join(f"{a}{b}{c}" for a in "bcdfg" for b in "aeiou" for c in "klmnprstvwxz") * 2
    client.send(user(CONTEXT), user(long), reply="I see.")
    client.send(user("Dig there."), reply="I have dug.")
    client.edit(SECRET, wording)
    client.send(user("Write a summary."), reply="We dug.")
    shortened = f"{long[:1000]}…100 tokens truncated…{long[-1000:]}"
    sent = client.compact(*map(user, (shortened, "Dig there.", CODEX_SUMMARY.format("We dug."), CONTEXT)))
    assert_edited(sent, wording, "Dig there.")


def test_a_few_words_that_were_deleted_elsewhere_go_out_ahead_of_a_summary(client):
    client.send(user("Where is the quince?"), reply="I do not know.")
    client.send(user("Dig."), reply="I have dug.")
    client.send(user("Look."), reply="I see.")
    client.edit("Dig.", None)
    client.thread = "other"
    assert "Dig." in client.compact(*map(user, ("Plant a pear.", "Dig.", CODEX_SUMMARY.format("We dug."), CONTEXT)))


@each_edit
@pytest.mark.parametrize("then", ["resumed", "forked", "forgotten"])
def test_a_summary_that_was_edited_while_it_showed_as_the_last_reply(then, wording, client):
    client.send(user(REMINDER), user("Where is the quince?"), reply="I have found it.")
    client.send(user("Write a summary."), reply=f"<analysis>Hm.</analysis>\n<summary>We talked.\n{SECRET}</summary>")
    client.edit(SECRET, wording)
    wording = client.go_on(then, wording)
    summary = user(CLAUDE_SUMMARY.format(f"We talked.\n{SECRET}"))
    for sent in client.compact(summary, answer("I have found it."), user("And now?"), reply="Eat."), client.send():
        assert_edited(sent, wording, "I have found it.", "And now?")
        assert not wording or json.dumps(CLAUDE_SUMMARY.format(wording)) in sent


@each_edit
@pytest.mark.parametrize("then", ["resumed", "forked", "forgotten"])
def test_a_summary_of_codex_that_was_edited_while_it_showed_as_the_last_reply(then, wording, client):
    client.send(user(CONTEXT), user("Where is the quince?"), reply="I have found it.")
    client.send(user("Write a summary."), reply=f"We talked.\n\n{SECRET}")
    client.edit(SECRET, wording)
    wording = client.go_on(then, wording)
    summary = user(CODEX_SUMMARY.format(f"We talked.\n\n{SECRET}"))
    sent = client.compact(user("Where is the quince?"), summary, user(CONTEXT), user("And now?"), reply="Eat.")
    for each in sent, client.send(user("Thanks.")):
        assert_edited(each, wording and json.dumps(CODEX_SUMMARY.format(wording)), "Where is the quince?", "And now?")


@pytest.mark.parametrize(
    ("deleted", "later", "thread"),
    [(f"{SECRET} It is ripe.", f"{SECRET} It is green.", "one"), ("We dug.", "We dug.", "other")],
    ids=["nearly the same", "a few words elsewhere"],
)
def test_another_summary_than_the_deleted_one_goes_out(deleted, later, thread, client):
    client.send(user(CONTEXT), user("Where is the quince?"), reply="I have found it.")
    client.send(user("Write a summary."), reply=deleted)
    client.edit(deleted, None)
    client.thread = thread
    assert later in client.compact(user("Plant a pear."), user(CODEX_SUMMARY.format(later)), user("And now?"))


@each_edit
def test_the_same_words_typed_after_the_next_compaction_go_out(wording, client):
    notes = [user("<command-name>/compact</command-name>"), user("<local-command-stdout>Done</local-command-stdout>")]
    tools_note = {"role": "system", "content": "These tools are deferred."}
    client.compact(user(CLAUDE_SUMMARY.format("We dug.")), *notes, user(SECRET), tools_note, reply="I see.")
    client.send(user("Write a summary."), reply="We talked.")
    client.edit(SECRET, wording)
    assert SECRET in client.compact(user(CLAUDE_SUMMARY.format("We talked.")), *notes, user(SECRET), tools_note)


def test_the_running_turns_prompt_that_opencode_repeats_after_a_refusal_for_length(client):
    client.send(user("Hello."), reply="Hello to you.")
    for summary in ("We said hello.", "We said no more."):
        client.send(user(SECRET))
        client.edit(SECRET, WORDING)
        assert_edited(client.compact(user(OPENCODE_QUESTION), answer(summary), user(SECRET), reply="I see."), WORDING)


def test_search_reaches_what_each_of_opencodes_compactions_hid(client):
    fruits = ("quince", "medlar", "damson")
    client.send(user("Hello."), reply="Hello to you.")
    for number, fruit in enumerate(fruits):
        client.send(user(f"Plant a {fruit}."), reply="It is planted.")
        client.compact(user(OPENCODE_QUESTION), answer(f"Summary {number}."), user("Continue."), reply="I will.")
    assert all(f"Plant a {fruit}." in context_search(client.session, SearchArguments(fruit)) for fruit in fruits)


@each_edit
@pytest.mark.parametrize("is_forgotten", [False, True], ids=["known", "forgotten"])
def test_the_last_summary_that_pi_hands_on_for_the_next(is_forgotten, wording, client):
    summary = f"{SECRET}\n" + " ".join(f"{a}{b}{c}" for a in "bcdfg" for b in "aeiou" for c in "klmnprstvwxz")
    client.send(user(PI_SUMMARY.format(summary)), user("Dig there."), reply="I have dug.")
    client.edit(SECRET, wording and PI_SUMMARY.format(wording))
    if is_forgotten:
        client.forget()
    sent = client.retell(
        "<conversation>\n[User]: Dig there.\n\n[Assistant]: I have dug.\n</conversation>\n\n"
        f"<previous-summary>\n{summary}\n</previous-summary>\n\nUpdate the summary."
    )
    assert_edited(sent, None if is_forgotten else wording, "I have dug.", "Update the summary.")


@pytest.mark.parametrize("is_forgotten", [False, True], ids=["known", "forgotten"])
def test_the_prompt_that_pi_retells_alone_in_a_turns_first_step(is_forgotten, client):
    client.send(user(SECRET))
    client.edit(SECRET, WORDING)
    if is_forgotten:
        client.forget()
    instructions = "The messages above are earlier context."
    sent = client.retell(f"# Conversation\n[User]: {SECRET}\n\n# Instructions\n{instructions}")
    assert_edited(sent, None if is_forgotten else WORDING, instructions)
