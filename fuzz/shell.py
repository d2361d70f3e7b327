"""Any command is classified, and no read stays a read once a command with an effect is put before or after it."""

import json

from trimtab.context.calls import classify
from trimtab.context.message import Call
from trimtab.context.shell import parse

WORDS_FROM = ("pruning/shell.py", "pruning/calls.py")
SEEDS = [
    b"cat a.py | head -n 20 && rg -n 'total' src",
    b"sed -n '1,/end/p' \"my file.py\"; git -C repo diff --stat # look",
    b"bash -lc 'find . -name \"*.py\" | sort | wc -l'",
    b"cat <<EOF > a.py\n$(ls) `pwd` ${HOME} {a,b}\nEOF",
    b'text(await tools.exec_command({cmd: "nl a.py \\\\ \\" \\n"}))',
    b'{"command": ["bash", "-c", "ls"], "path": "a.py"}',
]


def check(data: bytes) -> None:
    command = data.decode(errors="surrogateescape")
    for name in ("bash", "exec", "read", "apply_patch"):
        classify(Call("c", name, command))
    if classify(Call("c", "bash", json.dumps({"command": command}))).reads_only:
        assert not parse(f"{command}\n\nrm a.py").reads_only
        assert not parse(f"rm a.py\n{command}").reads_only
