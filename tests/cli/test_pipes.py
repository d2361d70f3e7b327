"""A pipe as a command's log, and as its output."""

import os
import subprocess

import pytest

from tests.support.logs import CONVERSATION, claude_code, jsonl, write
from tests.support.proxy import TRIMTAB


def test_a_search_whose_reader_has_gone_ends_quietly(tmp_path):
    log, (reading_end, writing_end) = write(tmp_path / "log.jsonl", claude_code(CONVERSATION)), os.pipe()
    os.close(reading_end)

    with os.fdopen(writing_end, "wb") as output:
        command, environ = [*TRIMTAB, "search", "the", log, "--json"], os.environ | {"PYTHONUNBUFFERED": ""}
        done = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, env=environ)

    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.parametrize(("options", "status", "said"), [([], 1, b"is a pipe"), (["--totals"], 0, b"Total")])
def test_a_report_gives_only_the_totals_of_a_pipe(options, status, said):
    command, log = [*TRIMTAB, "report", "/dev/stdin", *options], jsonl(claude_code(CONVERSATION))

    done = subprocess.run(command, input=log, capture_output=True)

    assert done.returncode == status and said in done.stdout + done.stderr
