"""A fold in DSH, which cannot open one for an edit unless roles are kept."""

import json

import pytest

from tests.formats.dsh.rows import Rows, text
from tests.hosts.dsh.plugin import Plugin
from trimtab.context.message import Source
from trimtab.editing import operations as ops

WRITE_ANSWERS = [
    "<path>/my project/a.py</path>\n<type>file</type>\n<content>\nCreated file\n</content>",
    "<path>/my project/a.py</path>\n<type>file</type>\n<content>\nUpdated file\n</content>",
    "The file /my project/a.py has been updated successfully.",
    "The file /my project/a.py has been updated. All occurrences were successfully replaced.",
]


def write(rows, answer):
    arguments = json.dumps({"file_path": "a.py", "content": "A line of the file.\n" * 3000})
    call = {"id": f"w{len(rows.events)}", "name": "write", "arguments": arguments}
    reply = rows.message("assistant", [*text("Writing."), {"type": "tool-call", **call}], kind="model")
    rows.add("assistant/message", rows.at | {"message": reply}, surfaceOp="append")
    rows.add("tool/result", rows.result(call["id"], answer), surfaceOp="append")


def before_fold(answer=WRITE_ANSWERS[0], **settings):
    rows = Rows()
    for turn in "abc":
        rows.ask(f"Question {turn}.")
        write(rows, answer)
        rows.reply(f"Answer {turn}.")
    return Plugin(rows, **settings)


def fold(plugin):
    """The provider refuses a prompt in the middle of a turn, so the fold also takes the person's latest message."""
    plugin.rows.ask("Question d.")
    for _ in range(3):
        write(plugin.rows, "Wrote file successfully.")
    plugin.sync()
    plugin.mirror.learn_refusal("This model's maximum context length is 40000 tokens.")
    plugin.run_step()
    (made,) = (message for message in plugin.session.log.surface if message.source is Source.FOLD)
    return made


def sent(plugin):
    plugin.run_step()
    return "\n".join(message.text for message in plugin.session.log.surface)


@pytest.mark.parametrize("answer", WRITE_ANSWERS)
def test_a_fold_knows_that_dshs_write_has_worked(answer):
    made = fold(before_fold(answer))
    assert made.text.count('Wrote to "a.py", which worked.') == 3 and "returned:" not in made.text


def test_an_edit_that_cannot_reach_behind_a_fold_says_so():
    plugin = before_fold()
    question = plugin.segment("Question b.")
    plugin.do(ops.Replace, plugin.segment("Question c."), "Reworded.")
    plugin.run_step()
    assert "Question b." in fold(plugin).text
    codes = plugin.do(ops.Delete, question), plugin.do(ops.Replace, question, "New."), plugin.do(ops.Undo)
    assert codes == ("behind_fold",) * 3


def test_with_roles_kept_a_delete_opens_the_fold():
    plugin = before_fold(keep_roles=True)
    question = plugin.segment("Question b.")
    assert "Question b." in fold(plugin).text
    assert plugin.do(ops.Delete, question) == "deleted_queued"
    assert "Question b." not in sent(plugin) and "Answer b." in sent(plugin)


def test_the_opening_is_not_taken_for_the_latest_message_when_a_fold_holds_that():
    plugin = before_fold()
    assert "Question d." in fold(plugin).text
    assert plugin.do(ops.Delete, plugin.segment("Question a.")) == "deleted_queued"
    assert "Question a." not in sent(plugin) and "Question d." in sent(plugin)


@pytest.mark.parametrize("keep_roles", [False, True])
def test_a_previewed_delete_whose_message_is_folded_since_never_takes_the_whole_fold(keep_roles):
    plugin = before_fold(keep_roles=keep_roles)
    plugin.do(ops.SetRealtime, False)
    assert plugin.do(ops.Delete, plugin.segment("Question b.")) == "deleted"
    fold(plugin)
    assert not any(row.hidden and "Question c." in row.message.text for row in plugin.session.view.rows)
    plugin.do(ops.SetRealtime, True)
    assert plugin.session.edit_state.apply_error == (None if keep_roles else "behind_fold")  # No request has gone yet.
    assert "Question c." in sent(plugin) and ("Question b." in sent(plugin)) != keep_roles
