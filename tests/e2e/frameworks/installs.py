"""LiteLLM and the frameworks have folders of their own in `.tools`, since their pins differ from trimtab's."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


def environment_with(tool, home):
    """An otherwise empty environment in which Python finds the packages of `.tools/<tool>` first."""
    folder = ROOT / ".tools" / tool
    if not folder.is_dir():
        pytest.skip(f".tools/{tool} is not installed: run `make test`")
    return {
        "PATH": os.defpath,
        "PYTHONPATH": os.pathsep.join(map(str, (folder, ROOT))),
        "HOME": str(home),
        "TRIMTAB_HOME": str(home / "trimtab"),
        "OPENAI_API_KEY": "not-a-key",
        "ANTHROPIC_API_KEY": "not-a-key",
    }
