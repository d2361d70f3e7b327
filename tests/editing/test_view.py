from hypothesis import given

from tests.editing.test_properties import MOVES, PARTS, move, start
from trimtab.editing.view import View


@given(PARTS, MOVES)
def test_a_view_that_carries_on_from_the_last_equals_a_fresh_one(parts, moves):
    session = start(parts, keeps_roles=True, for_real=False)
    for name, n in moves:
        earlier = session.view
        seen = list(earlier.surface)
        move(session, name, n)
        view, fresh = session.view, View(session.log, session.edit_state, session.capabilities)
        assert (view.rows, view.previews, view.trash) == (fresh.rows, fresh.previews, fresh.trash)
        assert list(earlier.surface) == seen
