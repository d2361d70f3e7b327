from tests.support.build import message, person, prompt, reply, session_of, step
from trimtab.context.change import Change, Reason
from trimtab.context.folds import FoldedTurn, fold_of
from trimtab.context.message import Role, Source, Text
from trimtab.conversations.step import apply_edits
from trimtab.editing import operations as ops


def test_a_delete_behind_a_receipt_inside_a_fold_takes_only_its_step():
    task, steps, answer = person("Survey."), [*step("first")[1:], *step("second")[1:]], reply("Done.")
    session = session_of(prompt(), task, *steps, answer, person("Go on."))
    receipt = message(Role.USER, Source.RECEIPT, Text("Two files were read."))
    turn = [task, receipt, answer]
    fold = fold_of([FoldedTurn(turn, [Text("[trimtab turn An earlier turn.]")])], "")
    for reason, hidden, shown in ((Reason.RECEIPT, steps, receipt), (Reason.FOLD, turn, fold)):
        span = tuple(one.id for one in hidden)
        session.extend([Change(batch=reason, reason=reason, span=span, messages=(shown,))])

    session.perform(ops.SetRealtime(session_id="s", enabled=True))
    session.perform(ops.Delete(session_id="s", segment_id=session.view.segment_id(steps[1])))
    apply_edits(session, 0)

    assert [one in session.log.surface.messages for one in steps] == [False, False, True, True]
