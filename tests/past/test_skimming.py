"""The quick reading of bills."""

import pytest

from tests.support.logs import (
    CONVERSATION,
    LINE_WRITERS,
    MEASURED_WRITERS,
    claude_code,
    codex,
    codex_count,
    codex_row,
    jsonl,
    write,
)
from trimtab.context.log import Log
from trimtab.context.usage import Usage
from trimtab.formats.logs.bills import bill_of
from trimtab.formats.logs.rows import zstd
from trimtab.past import skimming
from trimtab.past.discovery import candidates
from trimtab.past.log_file import LogFile
from trimtab.settings.schema import Settings

VARIANTS = {
    "plain": lambda data: data,
    "byte-order mark": lambda data: b"\xef\xbb\xbf" + data,
    "CRLF and blank lines": lambda data: data.replace(b"\n", b"\r\n\r\n"),
    "UTF-16": lambda data: data.decode().encode("utf-16"),
    "zstd": zstd.compress,
    "no last newline": lambda data: data.rstrip(),
    "unfinished line": lambda data: data + b'{"type": "assis',
    "lone surrogate": lambda data: data.replace(b"Now the", b"\\ud83d"),
}


def read_bills(path, earlier=None):
    return skimming.read_bills(path, earlier.bookmark if earlier else b"", Settings())


def summary(bills):
    return [
        (
            bill.session_id,
            bill.agent,
            bill.project,
            bill.parent_id,
            [(one.model, one.usage, one.time) for one in bill.requests],
        )
        for bill in bills
    ]


def fully_read(path):
    file = LogFile(path)
    file.read()
    return summary(map(bill_of, file.reader.transcripts))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("format", MEASURED_WRITERS)
def test_skimming_a_file_saved_any_way_gives_the_full_readers_bills(tmp_path, format, variant):
    clean = write(tmp_path / "clean.jsonl", MEASURED_WRITERS[format](CONVERSATION))
    if variant == "unfinished line" and format not in LINE_WRITERS:
        variant = "plain"
    (saved := tmp_path / "saved.jsonl").write_bytes(VARIANTS[variant](clean.read_bytes()))

    read = read_bills(saved)

    assert (summary(read.bills), read.damaged_lines) == (fully_read(clean), [])


def test_skimming_real_logs_gives_the_full_readers_bills(corpus):
    paths = [found.path for found in candidates([corpus / "claude-code", corpus / "codex"], {})]

    assert len(paths) > 50
    for path in paths:
        assert summary(read_bills(path).bills) == fully_read(path), path


def test_a_codex_reply_that_spans_midnight_has_the_time_of_its_start(tmp_path):
    *rows, reply, count, again = codex(CONVERSATION[-1:])
    late = [row | {"timestamp": "2026-12-02T00:00:30Z"} for row in (count, again)]
    path = write(tmp_path / "log.jsonl", [*rows, reply | {"timestamp": "2026-12-01T23:59:30Z"}, *late])

    assert summary(read_bills(path).bills) == fully_read(path)
    assert read_bills(path).bills[0].requests[0].time % 86_400 == 86_370


@pytest.mark.parametrize(
    ("summary_text", "is_billed", "estimates"), [("", False, 1), ("", True, 0), ("So far so good.", False, 0)]
)
def test_codexs_compaction_is_estimated_only_where_its_log_does_not_bill_it(
    tmp_path, summary_text, is_billed, estimates
):
    bill = [codex_count(Usage(uncached=9999), Usage(uncached=1100, output=700), 2)] * is_billed
    compacted = codex_row("compacted", 3, message=summary_text, replacement_history=[{"type": "compaction"}])
    path = write(tmp_path / "log.jsonl", [*codex(CONVERSATION), *bill, compacted])

    (read,) = read_bills(path).bills

    assert summary([read]) == fully_read(path)
    assert sum(request.usage.is_estimate for request in read.requests) == estimates


def test_a_bill_has_the_usage_that_dsh_reports_after_its_request(corpus):
    for found in candidates([corpus / "dsh", corpus / "dsh-written"], {}):
        if found.is_expected:
            (file := LogFile(found.path)).read()
            (transcript,), (bill,) = file.reader.transcripts, read_bills(found.path).bills
            assert sum((request.usage for request in bill.requests), Usage()) == Log(transcript.entries).usage


@pytest.mark.parametrize("format", ["claude-code", "codex"])
def test_a_growing_log_is_read_on_from_where_it_stopped(tmp_path, monkeypatch, format):
    monkeypatch.setattr(skimming, "BOOKMARK_FROM_BYTES", 0)
    path, read = tmp_path / "log.jsonl", None
    data = jsonl(LINE_WRITERS[format](CONVERSATION)).replace(b"}\n", b'}\n{"cut\n', 3)
    for size in range(1500, len(data) + 97, 97):
        path.write_bytes(data[:size])
        read = read_bills(path, read)
    assert (summary(read.bills), read.damaged_lines) == (fully_read(path), [2, 4, 6])

    # What was read before is not looked at again, so a change in it goes unseen.
    path.write_bytes(data.replace(b'"output_tokens": 20', b'"output_tokens": 99') + b"\n")
    assert read_bills(path, read).bills == read.bills != read_bills(path).bills


def test_a_log_that_was_written_anew_is_read_anew(tmp_path, monkeypatch):
    monkeypatch.setattr(skimming, "BOOKMARK_FROM_BYTES", 0)
    earlier = read_bills(write(tmp_path / "log.jsonl", claude_code(CONVERSATION[:1], "first")))

    path = write(tmp_path / "log.jsonl", claude_code(CONVERSATION, "second"))

    assert summary(read_bills(path, earlier).bills) == fully_read(path)


@pytest.mark.parametrize(
    "figures",
    [
        {"input_tokens": "7", "output_tokens": 2.0},
        {"input_tokens": 7, "output_tokens": 2, "cache_read_input_tokens": -1, "cache_creation": []},
        {"input_tokens": 7, "output_tokens": 2, "cache_creation": None, "speed": None, "iterations": None},
    ],
)
def test_usage_in_an_unusual_form_is_read_all_the_same(tmp_path, figures):
    rows = list(claude_code(CONVERSATION[-1:]))
    rows[-1]["message"]["usage"] = figures

    (bill,) = read_bills(write(tmp_path / "log.jsonl", rows)).bills

    assert [request.usage for request in bill.requests] == [Usage(uncached=7, output=2)]


def test_a_byte_that_is_not_utf_8_costs_no_reader_a_request(tmp_path):
    clean = write(tmp_path / "clean.jsonl", claude_code(CONVERSATION))
    (path := tmp_path / "log.jsonl").write_bytes(clean.read_bytes().replace(b'"text": "', b'"text": "\xe9'))

    assert path.read_bytes() != clean.read_bytes()
    assert summary(read_bills(path).bills) == fully_read(path) == fully_read(clean)


@pytest.mark.parametrize("piece_bytes", [1, 700, 10**6])
def test_a_damaged_line_has_its_number_after_blank_lines_and_whole_pieces(tmp_path, monkeypatch, piece_bytes):
    monkeypatch.setattr(skimming, "PIECE_BYTES", piece_bytes)
    *lines, last = jsonl(claude_code(CONVERSATION)).splitlines(keepends=True)
    (path := tmp_path / "log.jsonl").write_bytes(b"".join([*lines, b"\n\r\n", b'{"cut":\n', last, b"x\n"]))

    read = read_bills(path)

    assert (summary(read.bills), read.damaged_lines) == (fully_read(path), [len(lines) + 3, len(lines) + 5])
