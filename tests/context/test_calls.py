import pytest

from tests.support.build import call
from trimtab.context.calls import Kind, classify
from trimtab.context.message import Call
from trimtab.context.shell import MAX_COMMAND_CHARS


@pytest.mark.parametrize(
    "command",
    [
        "cat a.py",
        "sed -n '1,80p' a.py",
        "rg -n 'a > b' src | head -20",
        "git diff HEAD~1 -- src",
        "git -C repo --no-pager log --oneline",
        "cd src && nl -ba a.py | sed -n '5,9p;20,30p'",
        "bash -lc 'ls; wc -l *.py'",
        "find . -name '*.py'",
        ["bash", "-lc", "cat a.py"],
    ],
)
def test_a_command_that_is_understood_in_full_is_a_read(command):
    assert classify(call("bash", command=command)).reads_only


@pytest.mark.parametrize(
    "command",
    [
        *("cat a > b", "cat a 2>&1", "cat <<END\na\nEND", "cat a | tee b", "cat a &", "cat a; rm a", "ls\nrm a"),
        *("cat $(rm a)", "cat `rm a`", 'cat "$(rm a)"', "cat <(rm a)", "cat $FILE", "PAGER=rm git log"),
        *("sed -i s/a/b/ a", "sed -n 'w b' a", "sed -n '1e rm a' a", "find . -delete", "find . -exec rm {} +"),
        *("git push", "git branch -D a", "git diff --output=a", "git -c core.pager=rm log", "rg --pre rm a"),
        *("sort -o a b", "uniq a b", "./cat a", "python a.py", "bash -c 'rm a'", "cat 'a", "", "# a"),
        pytest.param("cat " + "a" * MAX_COMMAND_CHARS, id="too long"),
    ],
)
def test_a_redirect_an_unknown_program_or_a_doubt_is_an_effect(command):
    assert classify(call("bash", command=command)).reads_only is False


@pytest.mark.parametrize(
    "arguments", ["", "{", "[1]", '{"command": 7}', "[" * 100_000, '{"command": "cat \\ud83d >a"}'], ids=range(6)
)
def test_arguments_of_an_unknown_shape_are_an_effect(arguments):
    assert classify(Call("c", "bash", arguments)).reads_only is False


def test_the_files_that_a_command_shows_and_changes_are_known():
    action = classify(call("bash", command="sed -n 1,5p a.py && cat b.py > c.py"))
    assert (action.viewed, action.written) == (("a.py", "b.py"), ("c.py",))


@pytest.mark.parametrize("command", ["rg -n name -g SKILL.md", "git diff -- AGENTS.md", "ls CLAUDE.md"])
def test_work_on_an_instruction_file_is_not_a_reading_of_it(command):
    assert classify(call("bash", command=command)).kind is not Kind.INSTRUCTIONS


def test_output_that_is_thrown_away_is_no_written_file():
    discarding = call("bash", command="make >/dev/null 2>&1 && echo done > /dev/stderr; ls > out.txt")

    assert classify(discarding).written == ("out.txt",)


@pytest.mark.parametrize("body", ["", "cat b.py > c.py\n", "it's `odd` $(\nENDING\n END\n"])
def test_the_commands_around_a_here_document_count_and_its_text_does_not(body):
    action = classify(call("bash", command=f"cat > a.py <<'END' && cat d.py\n{body}END\nsed -i s/a/b/ e.py"))

    assert (action.reads_only, action.viewed, action.written) == (False, ("d.py",), ("a.py", "e.py"))
