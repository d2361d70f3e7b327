from tests.support.build import person, session_of, step
from trimtab.editing import operations as ops
from trimtab.editing.withheld import withheld_origins


def test_a_waiting_or_overtaken_delete_withholds_its_whole_step_and_a_preview_nothing():
    session = session_of(person("go"), *step("one"), *step("two"), person("next"))
    session.perform(ops.Delete(session_id="s", segment_id="seg-2"))
    assert not withheld_origins(session.edit_state, session.log)
    session.perform(ops.SetRealtime(session_id="s", enabled=True))
    first_step = {message.origin for message in session.log.surface.messages[1:3]}
    assert withheld_origins(session.edit_state, session.log) == first_step
    dropped = session.edit_state.with_dropped(session.edit_state.edits[0].id, "segment_gone")
    assert not dropped.edits
    assert withheld_origins(dropped, session.log) == first_step
