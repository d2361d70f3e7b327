import tracemalloc

import pytest

from tests.support.logs import CONVERSATION, Step, claude_code, codex, jsonl, write
from trimtab.context.log import Log
from trimtab.formats.logs.rows import zstd
from trimtab.formats.logs.unreadable import PastLimit
from trimtab.past.log_file import LogFile


def test_a_file_that_unpacks_past_the_limit_is_refused_before_any_of_it_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("trimtab.formats.logs.unreadable.MAX_LOG_BYTES", 10**6)
    monkeypatch.setattr("trimtab.formats.logs.reader.LogReader.feed", lambda *_: pytest.fail("it was parsed"))
    path = tmp_path / "log"
    path.write_bytes(zstd.compress(jsonl(codex(CONVERSATION)) * 1000))

    with pytest.raises(PastLimit, match="larger than the limit"):
        LogFile(path).read()


def test_a_log_read_for_its_figures_gives_the_same_ones_in_less_memory(tmp_path):
    path = write(tmp_path / "a.jsonl", claude_code([Step("Go", outputs=("word " * 9000 + "🎉",))] * 20))

    def read(only_figures):
        tracemalloc.start()
        file = LogFile(path, only_figures=only_figures)
        file.read()
        held_bytes, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return held_bytes, Log(file.reader.transcripts[0].entries).surface.tokens

    (whole_bytes, whole_tokens), (packed_bytes, packed_tokens) = read(False), read(True)

    assert packed_tokens == whole_tokens and packed_bytes < whole_bytes / 3
