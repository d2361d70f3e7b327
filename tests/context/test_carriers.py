import pytest

from trimtab.context.carriers import Topic, carried_parts, is_unchanged_stub, names_rules_file, reminder_topic

OUTPUT = "1\tfirst line\n2\tsecond line"
HEADING = "The user sent a new message while you were working:\n"
TASKS = "The task tools haven't been used recently. Use them.\n\n\nHere are the existing tasks:\n\n#1. [pending] Graft"


def tagged(text):
    return f"<system-reminder>\n{text}\n</system-reminder>"


def found(text):
    return [(part.kind, text[part.start : part.stop]) for part in carried_parts(text)]


def test_each_appended_part_is_found_with_its_kind():
    parts = [
        ("person", tagged(f"{HEADING}Leave the quince alone.")),
        ("rules", tagged("Contents of /srv/rows/CLAUDE.md:\n\nWeigh in grams.")),
        ("rules", tagged("Instructions from: /srv/rows/AGENTS.md\nWeigh in grams.")),
        ("reminder", tagged("PostToolUse:Read hook additional context: the file is generated.")),
        ("reminder", '<system-reminder id="a1">\nPlan mode is active.\n</system-reminder id="a1">'),
        ("status", tagged("<total_tokens>900 tokens left</total_tokens>")),
    ]
    assert found("\n\n".join([OUTPUT, *(text for _, text in parts)])) == parts


@pytest.mark.parametrize("heading", [HEADING, "Instructions from: AGENTS.md\n"])
@pytest.mark.parametrize("after", ["", "\n\n" + tagged("Another one."), "\n[trimtab abcdefghij cut]"])
def test_words_that_hold_the_tags_stay_one_part(heading, after):
    part = tagged(f"{heading}What is\n{tagged('this')}\nand\n{tagged('that')}\nand </system-reminder> alone?")
    assert found(f"{OUTPUT}\n\n{part}{after}")[0][1] == part


@pytest.mark.parametrize(
    "words",
    [
        "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\nUse pnpm.",
        "The user doesn't want to proceed. The user provided the following reason for the rejection:  Use pnpm.",
        "Permission for this tool use was denied. The tool use was rejected. The user said:\nUse pnpm.",
        "The user rejected permission to use this specific tool call with the following feedback: Use pnpm.",
        "Error: The user chose to keep planning; their feedback: Use pnpm.",
        'User has answered your questions: "Which?"="pnpm".',
        f"{HEADING}Use pnpm.",
    ],
)
def test_a_persons_answer_is_the_whole_result(words):
    assert found(f"{words}\n\n{tagged('Go on.')}") == [("person", words), ("reminder", tagged("Go on."))]


def test_a_message_without_tags_is_found_after_the_output():
    assert found(f"{OUTPUT} {HEADING}{HEADING}Stop.") == [("person", f"{HEADING}Stop.")]


@pytest.mark.parametrize(
    "text",
    [
        OUTPUT,
        "1\t<system-reminder>\n2\tquoted in a file\n3\t</system-reminder>",
        f'notes.py:4: HEADING = "{HEADING}"',
        "<system-reminder>\nnever closed\n" * 100_000,
        "a <system-reminder>" * 100_000,
    ],
    ids=["plain", "numbered", "searched", "unclosed", "mentioned"],
)
def test_ordinary_output_carries_nothing(text):
    assert carried_parts(text) == []


@pytest.mark.parametrize(
    ("text", "topic"),
    [
        (TASKS, Topic.TODO_LIST),
        (tagged(TASKS) + "\n", Topic.TODO_LIST),
        (
            "Current runtime context. This snapshot supersedes earlier runtime-context snapshots.\n\nx",
            "runtime context",
        ),
        (tagged("The available skill catalog changed. See:\n\n<available_skills>\n</available_skills>"), Topic.SKILLS),
        (f"{TASKS}\n\nPlan mode is active.", None),
        (f"{tagged(TASKS)}\nAnd fix the build.", None),
        (f"{tagged(TASKS)}\n{tagged('Plan mode is active.')}", None),
        (tagged(f"{HEADING}{TASKS}"), None),
    ],
)
def test_only_a_reminder_that_holds_nothing_else_can_be_replaced(text, topic):
    assert reminder_topic(text) == topic


def test_the_names_of_rules_files():
    names = "AGENTS.md AGENTS.override.md AGENTS.local.md AGENTS.MD CLAUDE.local.md CONTEXT.md .pi/SYSTEM.md"
    names += " APPEND_SYSTEM.md .claude/rules/api/style.md memory/MEMORY.md .cursorrules python.instructions.md"
    assert [name for name in names.split() if not names_rules_file(f"cat /srv/{name}")] == []
    others = ["README.md", "docs/context.md", "FILE-SYSTEM.md", "rules/engine.py", "agents.py"]
    assert [name for name in others if names_rules_file(name)] == []


def test_answers_that_refer_to_an_earlier_read():
    assert is_unchanged_stub("File unchanged since last read. The content from the earlier Read is still current.")
    assert is_unchanged_stub("Wasted call — file unchanged since your last Read. Refer to that earlier tool_result.")
    assert is_unchanged_stub("<system-reminder>This file is already in your context.</system-reminder>")
    assert not is_unchanged_stub("1\tFile unchanged since last read") and not is_unchanged_stub("1 file left unchanged")
