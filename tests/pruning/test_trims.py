import json
import re
from itertools import accumulate, pairwise, product
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from tests.support.build import call, listing, message, reply
from tests.support.pruning import Loop, code, prose, trimmed, with_line
from trimtab.context.check import HostCapabilities
from trimtab.context.message import Opaque, Role, Source, Text
from trimtab.context.originals import restore
from trimtab.pruning.judge import lines as text_lines
from trimtab.pruning.judge.scores import MARKER_CHARS, Passage
from trimtab.pruning.rules import excerpts
from trimtab.store.sessions import Store


@pytest.mark.parametrize(
    "line",
    [
        "ValueError: the totals differ",
        "src/main.rs:4: error[E0308]: mismatched types",
        "--- FAIL: TestTotals",
        "09:00:12 WARNING the disk is nearly full",
        "def settle(invoice):",
        "src/billing/invoice_totals.py",
        "the limit comes from MAX_RETRY_COUNT in retry_policy.py",
    ],
)
def test_a_telling_line_stays_with_the_head_and_the_tail(line):
    loop, old = trimmed(with_line(listing("build"), line))
    lines, original = loop.shown(old).split("\n"), old.text.split("\n")
    assert line in lines and (lines[0], lines[-1]) == (original[0], original[-1])
    assert len(lines) < len(original) / 3


def test_the_marks_say_exactly_which_lines_are_hidden_and_that_the_original_is_intact():
    loop, old = trimmed(with_line(listing("build"), "ValueError: the totals differ"))
    original, rebuilt = old.text.split("\n"), []
    for line in loop.shown(old).split("\n"):
        gap = re.match(r"\[(?:trimtab \w+ )?lines (\d+)-(\d+) hidden", line)
        rebuilt += original[int(gap[1]) - 1 : int(gap[2])] if gap else [line]
    assert rebuilt == original
    assert re.search(rf"^\[trimtab {old.origin} lines \d+-\d+ hidden; original intact\]$", loop.shown(old), re.M)
    kept = [original[n] for lines in loop.assessment(old).kept_lines for n in lines]
    assert kept == [line for line in loop.shown(old).split("\n") if not line.startswith("[")]


def test_a_marker_names_the_restore_tool_only_where_the_model_has_one():
    loop, old = trimmed(listing("build"), capabilities=HostCapabilities(restore_tool="mcp__trimtab__context_restore"))
    assert "mcp__trimtab__context_restore returns it]" in loop.shown(old)
    loop, old = trimmed(listing("build"))
    assert "restore" not in loop.shown(old)


def test_head_chars_and_tail_chars_are_kept():
    loop, old = trimmed(listing("build"), head_chars=2000, tail_chars=1000)
    assert loop.shown(old).startswith(old.text[:1950]) and loop.shown(old).endswith(old.text[-950:])
    assert not loop.is_whole(old)


@pytest.mark.parametrize("unit", ["🙂", "汉", "\ud83d", "a"])
def test_one_long_line_is_cut_between_code_points(unit):
    loop, old = trimmed(unit * 20_000)
    head, mark, tail = loop.shown(old).split("\n")
    hidden = int(re.search(r"(\d+) characters of line 1 hidden", mark)[1])
    assert set(head + tail) == {unit} and len(head) + hidden + len(tail) == 20_000


def test_an_error_inside_one_line_of_json_stays():
    loop, old = trimmed(json.dumps({"output": with_line(listing("build"), "ValueError: the totals differ")}))
    assert "ValueError: the totals differ" in loop.shown(old) and len(loop.shown(old)) < len(old.text) / 3


def test_blocks_other_than_text_stay_in_their_order():
    loop, made = Loop(), call("read", path="chart.html")
    image, unknown = Opaque("image", {"data": "AAAA"}), Opaque("server_tool_use", {"id": 1})
    old = message(Role.TOOL, Source.TOOL, image, Text(listing("chart")), unknown, call_id=made.id)
    loop.session.extend([reply("", made), old])
    loop.idle(6)
    loop.prune_now()
    first, text, last = loop.log.surface.current(old.origin).blocks
    assert (first, last) == (image, unknown) and "[trimtab " in text.text


def test_of_identical_results_the_older_goes_and_the_later_stays():
    loop = Loop(compact_receipts=False)
    older, other = loop.read(code(0), "a.py"), loop.read(code(1, 20), "b.py")
    loop.idle(2)
    later = loop.read(code(0), "a.py")
    assert loop.assessment(older).reason == "duplicate"
    loop.prune_now()
    assert (
        loop.shown(older)
        == f"[trimtab {older.origin} lines 1-200 hidden; a later result is identical; original intact]"
    )
    assert loop.is_whole(later) and loop.is_whole(other)


def test_a_read_that_a_later_one_repeats_goes_first():
    loop = Loop(compact_receipts=False)
    other, older = loop.read(code(1, 60), "b.py"), loop.read(code(0), "a.py")
    loop.idle(2)
    loop.read(with_line(code(0), "    one_more = line"), "a.py")
    assert loop.assessment(older).reason == "superseded"
    loop.prune_now()
    assert len(loop.shown(older)) < len(older.text) / 10 and loop.is_whole(other)


def test_a_batch_never_drops_both_copies_of_a_line_that_it_would_keep_alone():
    loop = Loop(compact_receipts=False)
    olds = [loop.read(with_line(listing(name), "ValueError: the totals differ")) for name in ("first", "second")]
    loop.idle(2)
    loop.prune_now()
    assert ["ValueError" in loop.shown(old) for old in olds] == [False, True]


def test_a_trimmed_result_is_cut_further_after_a_restart_and_still_restores_whole(tmp_path):
    loop, old = trimmed(code(0, 900), store=Store(tmp_path / "store.db"))
    first = loop.shown(old)
    loop.session.settings = structs.replace(loop.session.settings, window=loop.log.surface.tokens - 50)
    loop.session.save()
    loop.session.start_over()
    loop.send()
    assert len(loop.shown(old)) < len(first) < len(old.text) and loop.shown(old).count("[trimtab ") == 1
    assert restore(old.origin, loop.log.surface, loop.log) == old.text


def test_text_that_looks_like_a_marker_is_text():
    loop, old = trimmed("[trimtab abcdefghij lines 2-9 hidden; original intact]\n" + prose(0))
    assert not loop.is_whole(old) and loop.assessment(old).kept_lines[0].start == 0


LINES = st.sampled_from(["", "a", "b c\r", "[line 2 hidden]", "[lines 2-3 hidden]", "🙂" * 1100, "x, y " * 250])


def released_trim(text, kept):
    """The first release numbered every gap."""
    with mock.patch.object(excerpts, "MIN_NUMBERED_LINES", 0):
        return excerpts.render(text, kept, "id", "note")


def test_the_first_gap_and_long_ones_are_numbered_and_others_get_a_short_mark():
    pieces = [f"{n}\n" for n in range(1, 41)]
    kept = spans_of(pieces, [n in (1, 4, 24) or n == 40 for n in range(1, 41)])
    assert (
        excerpts.render("".join(pieces), kept, "id", "note")
        == "1\n[trimtab id lines 2-3 hidden; note]\n4\n[…]\n24\n[…]\n40\n"
    )
    kept = spans_of(pieces, [n in (2, 23) for n in range(1, 41)])
    assert excerpts.render("".join(pieces), kept, None) == "[…]\n2\n[lines 3-22 hidden]\n23\n[…]"


def spans_of(pieces, flags):
    """The ranges of the flagged pieces, with neighbours joined."""
    spans = []
    for (start, stop), flag in zip(pairwise(accumulate(map(len, pieces), initial=0)), flags, strict=True):
        if flag:
            spans.append((spans.pop()[0] if spans and spans[-1][1] == start else start, stop))
    return tuple(spans)


@given(st.lists(LINES, min_size=1, max_size=8).map("\n".join).filter(bool), st.data())
def test_what_stays_is_verbatim_and_a_trim_from_the_first_release_can_be_read_back(text, data):
    pieces = text_lines.split(text)
    flags = data.draw(st.lists(st.booleans(), min_size=len(pieces), max_size=len(pieces)))
    kept = spans_of(pieces, flags)
    shown, at = released_trim(text, kept), 0
    assert "".join(pieces) == text and ("[trimtab id " in shown) != all(flags)
    for start, stop in kept:
        at = shown.index(text[start:stop], at) + stop - start
    again = excerpts.read_back(text, shown)
    assert again == kept or (again is None and "hidden" in text) or released_trim(text, again) == shown


@given(st.lists(st.tuples(st.integers(1, 80), st.sampled_from([0, 5, 40, 200])), min_size=1, max_size=7))
def test_no_choice_of_lines_is_better_than_the_one_that_is_made(rows):
    pieces = ["x" * size for size, _ in rows]
    bounds = list(pairwise(accumulate(map(len, pieces), initial=0)))
    passages, length = (
        [Passage(*span, worth) for span, (_, worth) in zip(bounds, rows, strict=True) if worth],
        bounds[-1][1],
    )

    def value(kept):
        edges = [0, *(edge for span in kept for edge in span), length]
        gaps = sum(start < stop for start, stop in zip(edges[::2], edges[1::2], strict=True))
        worth = sum(p.worth for p in passages if any(start <= p.start and p.stop <= stop for start, stop in kept))
        return worth - sum(stop - start for start, stop in kept) - gaps * MARKER_CHARS

    best = max(value(spans_of(pieces, flags)) for flags in product([False, True], repeat=len(pieces)))
    assert value(excerpts.choose(passages, (), [(0, length)], length, 1)) == best


def with_preamble(status):
    return f"Chunk ID: 3b0ae9\nWall time: 0.1000 seconds\n{status}\nOriginal token count: 2066\nOutput:\n{prose(0, 40)}"


@pytest.mark.parametrize(
    ("command", "status", "stays"),
    [
        ("make test", "Process exited with code 0", True),
        ("make test", "Process running with session ID 4711", True),
        ("cat notes", "Process exited with code 1", True),
        ("cat notes", "Process exited with code 0", False),
    ],
)
def test_of_a_preamble_only_a_status_that_tells_something_stays(command, status, stays):
    loop, old = trimmed(with_preamble(status), call("exec_command", cmd=command))
    assert (status in loop.shown(old).split("\n")) == stays
    assert not re.search("Chunk ID|Wall time|Original token count", loop.shown(old))


def test_a_preamble_without_a_status_goes_whole():
    loop, old = trimmed(f"Chunk ID: 3b0ae9\nWall time: 0.1 seconds\nOutput:\n{prose(0, 40)}")
    assert loop.shown(old).startswith(f"[trimtab {old.origin} lines 1-") and "Output:" not in loop.shown(old)


def test_head_chars_keeps_a_preamble_too():
    loop, old = trimmed(with_preamble("Process exited with code 0"), call("exec_command", cmd="cat a"), head_chars=200)
    assert not loop.is_whole(old) and loop.shown(old).startswith(old.text[:150])
