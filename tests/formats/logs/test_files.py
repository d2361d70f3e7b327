"""Files as they really are."""

import codecs
import gzip
import json
import re
from pathlib import Path

import pytest

from tests.support.logs import (
    CONVERSATION,
    LINE_WRITERS,
    MEASURED_WRITERS,
    WRITERS,
    Step,
    claude_code,
    claude_row,
    dsh,
    jsonl,
    log_of,
    pi,
    read,
    stamp,
)
from trimtab.context.log import Log
from trimtab.formats.logs import reader, rows, transcript, unreadable
from trimtab.formats.logs.rows import zstd
from trimtab.formats.logs.unreadable import PastLimit, Unreadable

CLEAN = jsonl(claude_code(CONVERSATION))
LINES = CLEAN.splitlines(keepends=True)


def frames(data):
    return b"".join(zstd.compress(line) for line in data.splitlines(keepends=True))


def reformatted(data, **options):
    return "\n".join(json.dumps(json.loads(line), **options) for line in data.splitlines())


VARIANTS = {
    "byte-order mark": lambda data: codecs.BOM_UTF8 + data,
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "blank lines": lambda data: b"\n \n" + data.replace(b"\n", b"\n\r\n\t\n"),
    "no last newline": bytes.rstrip,
    "all of those": lambda data: codecs.BOM_UTF8 + b"\r\n" + data.replace(b"\n", b"\r\n\r\n").rstrip(),
    "two lines run together": lambda data: b"".join(data.rsplit(b"\n", 2)) + b"\n",
    "unescaped": lambda data: reformatted(data, ensure_ascii=False).encode(),
    "indented": lambda data: reformatted(data, indent=2).encode(),
    "UTF-16": lambda data: data.decode().encode("utf-16"),
    "zstd": zstd.compress,
    "zstd frames": frames,
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("format", WRITERS)
def test_a_file_saved_another_way_reads_the_same(format, variant):
    clean = jsonl(WRITERS[format](CONVERSATION))
    data = VARIANTS[variant](clean)

    for other in (read(data), read(*(data[at : at + 3] for at in range(0, len(data), 3)))):
        assert [(one.id, one.entries) for one in other.transcripts] == [
            (one.id, one.entries) for one in read(clean).transcripts
        ]
        assert other.damaged_lines == []


@pytest.mark.parametrize("format", LINE_WRITERS)
def test_a_last_line_or_frame_that_is_still_being_written_is_no_damage(format):
    clean = jsonl(LINE_WRITERS[format](CONVERSATION))
    next_line = clean.splitlines()[-1]

    for data in (
        clean + next_line[:30],
        clean + '{"text": "完'.encode()[:-1],
        frames(clean) + zstd.compress(next_line)[:-9],
    ):
        assert read(data).transcripts[0].entries == read(clean).transcripts[0].entries
        assert read(data).damaged_lines == []


def test_a_lone_surrogate_is_text():
    assert log_of(pi([Step("cut \ud83d")])).surface.messages[0].text == "cut \ud83d"


@pytest.mark.parametrize(
    "damage", [b'{"type": "user", "mess\n', b"\xff\xfe\xfd\n", b"42\n", b"[1,\n", b"\0" * 50 + b"\n"]
)
@pytest.mark.parametrize("at", [0, 3])
def test_a_damaged_line_is_skipped_and_reported_by_number(damage, at):
    damaged = read(b"".join([*LINES[:at], damage, *LINES[at:]]))

    assert damaged.transcripts[0].entries == read(CLEAN).transcripts[0].entries
    assert damaged.damaged_lines == [at + 1]


@pytest.mark.parametrize(
    "stump", [b"\0" * 4096, b'{"type":"user","message":{"content":"cut of', b'{"type":"user","message":']
)
def test_a_whole_record_behind_a_stump_is_saved(stump):
    damaged = read(b"".join([*LINES[:3], stump, *LINES[3:]]))

    assert damaged.transcripts[0].entries == read(CLEAN).transcripts[0].entries
    assert damaged.damaged_lines == [4]


def test_a_damaged_frame_costs_only_its_own_lines():
    broken = zstd.compress(b"x" * 99)[:6] + b"\xff" * 9

    damaged = read(frames(b"".join(LINES[:3])) + broken + frames(b"".join(LINES[3:])))

    assert damaged.transcripts[0].entries == read(CLEAN).transcripts[0].entries
    assert damaged.damaged_lines == [4]


@pytest.mark.parametrize("format", LINE_WRITERS)
def test_a_log_opens_without_its_header(format):
    damaged = read(jsonl(LINE_WRITERS[format](CONVERSATION))[9:])

    assert (damaged.transcripts[0].format, damaged.transcripts[0].tool_calls, damaged.damaged_lines) == (format, 3, [1])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "it is empty"),
        (codecs.BOM_UTF8 + b" \r\n\n", "it is empty"),
        (zstd.compress(b""), "it is empty"),
        (b"# Notes\n\nsome prose\n" * 9000, "it is not JSON"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "it is not JSON"),
        (b'{"name": "shop", "version": "1.0"}\n', "it is JSON, but no agent's log"),
        (b"[\n1,\n2\n]", "it is JSON, but no agent's log"),
        (b"[]", "it is JSON, but no agent's log"),
        (b'{\n"messages": [\n{"role": "user", "content": "Hi"}\n', "its JSON is cut off at line 4"),
        (b'{\n"messages": [\n{"role": user}\n]}', "its JSON is damaged at line 3, column 10"),
        (b'{\n"messages": "caf\xe9"}', "line 2 is not UTF-8"),
        (gzip.compress(CLEAN), "it is compressed with gzip"),
        (b'{"type": "summary", "summary": "Cart", "leafUuid": "u"}\n', "it holds no messages"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_log_gets_its_cause(data, cause):
    with pytest.raises(Unreadable, match=cause):
        read(data)


def nested(depth):
    return b'{"type": "progress", "data": ' + b"[" * depth + b"]" * depth + b"}\n"


def test_nesting_is_refused_only_past_the_limit():
    assert read(CLEAN + nested(unreadable.MAX_NESTING_LEVELS - 1)).damaged_lines == []
    for data in (CLEAN + nested(unreadable.MAX_NESTING_LEVELS), CLEAN + nested(10**6), b"[\n" * 10**6):
        with pytest.raises(PastLimit, match="nested deeper than the limit of 200"):
            read(data)


SWITCHING = [claude_row("user", f"u{n}", f"u{n - 2}" if n > 2 else "u0", "Go") for n in range(99)]


@pytest.mark.parametrize(
    ("module", "limit", "data", "refusal"),
    [
        (unreadable, "MAX_LOG_BYTES", zstd.compress(CLEAN), "its content is larger"),
        (rows, "MAX_RECORD_BYTES", CLEAN, "line 1 is longer"),
        (reader, "MAX_RECORD_BYTES", b"[\n" + b"1,\n" * 99, "one JSON document, larger"),
        (rows, "MAX_RECORD_VALUES", CLEAN + b"[" + b"1," * 99 + b"1]\n", "line 12 holds more values"),
        (rows, "MAX_LOG_LINES", CLEAN + b"\n" * 99, "more lines"),
        (reader, "MAX_DAMAGED_LINES", CLEAN + b"x\n" * 99, "more damaged lines"),
        (reader, "MAX_FILE_SESSIONS", jsonl([{"messages": [{"role": "user", "content": "Hi"}]}] * 99), "more sessions"),
        (transcript, "MAX_REPLY_BLOCKS", jsonl(claude_code([Step("Go", outputs=("x",) * 99)])), "more blocks"),
        (transcript, "MAX_MOVED_MESSAGES", jsonl(SWITCHING), "move more messages"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isupper() else "",
)
def test_each_limit_refuses_by_name(monkeypatch, module, limit, data, refusal):
    monkeypatch.setattr(module, limit, 50)

    with pytest.raises(PastLimit, match=refusal):
        read(*(data[at : at + 40] for at in range(0, len(data), 40)))


def test_a_dsh_event_that_comes_twice_is_a_damaged_line():
    events = list(dsh(CONVERSATION))

    damaged = read([*events[:8], events[5], *events[8:]])

    assert damaged.transcripts[0].entries == read(events).transcripts[0].entries
    assert damaged.damaged_lines == [9]


@pytest.mark.parametrize("number", [b"NaN", b"1e308", b"-5", b"9" * 400], ids=lambda number: number[:5].decode())
@pytest.mark.parametrize("format", MEASURED_WRITERS)
def test_an_impossible_time_or_count_is_left_out(format, number):
    def spoiled(pattern):
        data = re.sub(rb"(?<=: )(?:%s)\b\"?" % pattern, number, jsonl(MEASURED_WRITERS[format](CONVERSATION)))
        return Log(read(data).transcripts[0].entries)

    assert spoiled(b"1100|1107").usage.cache_read == 1900
    assert all(0 < (message.time or 1) < 4e9 for message in spoiled(b'1780000020000|"' + stamp(2).encode()).surface)


@pytest.mark.parametrize("rows_of_reply", [1, 2])
def test_the_limit_on_a_replys_blocks_is_exact_however_its_rows_divide_them(rows_of_reply):
    def reply_of(count):
        blocks = [{"type": "text", "text": str(n)} for n in range(count)]
        parts = [blocks] if rows_of_reply == 1 else [blocks[:-5], blocks[-5:]]
        return [claude_row("assistant", str(n), "", part, message={"id": "m"}) for n, part in enumerate(parts)]

    assert len(read(reply_of(10_000)).transcripts[0].messages[0].blocks) == 10_000
    with pytest.raises(PastLimit, match="more blocks than the limit of 10,000"):
        read(reply_of(10_001))


def test_the_manual_states_the_limits_that_hold():
    table = (Path(__file__).parents[3] / "docs" / "limits.md").read_text(encoding="utf-8")
    stated = re.findall(r"\| ([\d,]+)(?: \w+)? \| [^|]*\|$", table.partition("| Log file")[2], re.MULTILINE)
    sizes = [
        unreadable.MAX_LOG_BYTES >> 30,
        unreadable.MAX_RECORD_BYTES >> 20,
        unreadable.MAX_RECORD_VALUES,
        unreadable.MAX_NESTING_LEVELS,
    ]
    counts = [
        unreadable.MAX_LOG_LINES,
        unreadable.MAX_DAMAGED_LINES,
        reader.MAX_FILE_SESSIONS,
        transcript.MAX_REPLY_BLOCKS,
    ]

    assert stated[:9] == [f"{limit:,}" for limit in (*sizes, *counts, transcript.MAX_MOVED_MESSAGES)]
