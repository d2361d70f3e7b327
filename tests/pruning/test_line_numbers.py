import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from tests.support.build import call, listing
from tests.support.pruning import code, trimmed, with_line
from trimtab.context.originals import restore
from trimtab.pruning.rules import excerpts
from trimtab.pruning.rules.line_numbers import numbered_read
from trimtab.store.sessions import Store

FORMS = {"arrow": ("", "{:6}→"), "tab": ("", "{}\t"), "cat": ("", "{:6}\t"), "colon": ("<content>\n", "{}: ")}
FILE = with_line(listing("notes"), "def settle(invoice):\n\tdef total(self):")


def numbered(text, form="tab", first=1):
    head, number = FORMS[form]
    return head + "\n".join(number.format(n) + line for n, line in enumerate(text.split("\n"), first))


def trimmed_read(output, made=None, **options):
    return trimmed(output, made or call("Read", file_path="notes.py"), **options)


def lines_by_number(shown):
    """What a reader who counts on from each mark takes the file's lines to be."""
    found, number = {}, None
    for line in shown.split("\n"):
        if mark := re.fullmatch(r"\[(?:… )?line (\d+)\]", line):
            number = int(mark[1])
        elif re.fullmatch(r"\[(?:…|.* hidden.*)\]", line):
            number = None
        elif number is not None:
            found[number], number = line, number + 1
    return found


@pytest.mark.parametrize("form", FORMS)
def test_a_run_of_lines_has_the_files_number_once(form):
    loop, old = trimmed_read(numbered(FILE, form, first=41))
    assert "\n[line 141]\ndef settle(invoice):\n\tdef total(self):\n[… line 342]\n" in loop.shown(old)
    assert restore(old.origin, loop.log.surface, loop.log) == old.text
    assert loop.assessment(old).action == "trim"


@given(st.lists(st.tuples(st.sampled_from(["a", " b", "\tc", "7: d", "8\te"]), st.booleans()), min_size=2), st.data())
def test_every_line_that_stays_is_verbatim_and_its_number_can_be_counted(rows, data):
    text = numbered("\n".join(line for line, _ in rows), data.draw(st.sampled_from(["arrow", "tab", "cat"])), 95)
    spans = [match.span() for match in re.finditer(r".+\n?", text)]
    kept = []
    for (start, stop), (_, stays) in zip(spans[1:], rows[1:], strict=True):  # The first line is always hidden.
        if stays:
            kept.append((kept.pop()[0] if kept and kept[-1][1] == start else start, stop))
    shown = excerpts.render(text, kept, "id", "note", numbered_read(text))
    assert lines_by_number(shown) == {n: line for n, (line, stays) in enumerate(rows[1:], 96) if stays}
    assert shown.count("[trimtab id ") == 1


def test_a_jump_in_the_numbers_gets_a_mark_of_its_own():
    text = "     1\ta\n     2\tb\n     9\tc\n    10\td\n"
    assert numbered_read(text).excerpt(0, len(text)) == "[line 1]\na\nb\n[line 9]\nc\nd\n"


@pytest.mark.parametrize(
    ("output", "made"),
    [("id\tnote\n" + numbered(FILE), None), (numbered(FILE), call("bash", command="./export --tsv"))],
    ids=["a table with a heading", "a program's output"],
)
def test_a_column_of_numbers_is_not_taken_for_line_numbers(output, made):
    loop, old = trimmed_read(output, made)
    assert not loop.is_whole(old) and "\n101\tdef settle(invoice):\n" in loop.shown(old)


def test_what_a_read_carries_keeps_its_numbers():
    rules = "<system-reminder>\nContents of /work/CLAUDE.md:\n\n1\tRun the tests.\n2\tThen commit.\n</system-reminder>"
    loop, old = trimmed_read(f"{numbered(FILE)}\n\n{rules}")
    assert "[line 101]\ndef settle" in loop.shown(old) and loop.shown(old).endswith(rules)


def test_a_numbered_trim_is_cut_further_after_a_restart(tmp_path):
    loop, old = trimmed_read(numbered(code(0, 900)), store=Store(tmp_path / "store.db"))
    first = loop.shown(old)
    loop.session.settings = structs.replace(loop.session.settings, window=loop.log.surface.tokens - 50)
    loop.session.save()
    loop.session.start_over()
    loop.send()
    assert len(loop.shown(old)) < len(first) < len(old.text)
    assert lines_by_number(loop.shown(old)).items() < lines_by_number(first).items()
