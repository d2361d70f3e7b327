from hypothesis import given
from hypothesis import strategies as st

from tests.support.build import person
from trimtab.context.change import Change, Reason
from trimtab.context.surface import Surface

sizes = st.integers(0, 3)


@given(st.lists(st.tuples(st.integers(0, 30), sizes, sizes, st.integers(0, 30)), max_size=12))
def test_positions_stay_right_through_any_changes(steps):
    surface, gone = Surface(person("") for _ in range(12)), []
    for start, hidden, shown, asked in steps:
        span = tuple(message.id for message in surface.messages[start : start + hidden])
        gone += surface.apply(
            Change(batch="", reason=Reason.HOST, span=span, messages=tuple(person("") for _ in range(shown)))
        )
        surface.append(person(""))
        at = asked % len(surface)
        assert surface.position(surface.messages[at].id) == at
    assert [surface.position(message.id) for message in gone] == [None] * len(gone)
    assert [surface.position(message.id) for message in surface] == list(range(len(surface)))
