import pytest

from trimtab.analysis.keys import likely_keys

RANDOM = "Zq81mXv04TbnW7yHc2Lp5Rd93KsEa6Ju1oGf"


@pytest.mark.parametrize(
    ("text", "key"),
    [
        (f"export ANTHROPIC_API_KEY=sk-ant-{RANDOM}\n", f"sk-ant-{RANDOM}"),
        (f"(ghp_{RANDOM})", f"ghp_{RANDOM}"),
        (f'{{"password": "{RANDOM}"}}', RANDOM),
        (f"Authorization: Bearer {RANDOM}", RANDOM),
        (f"postgresql://app:{RANDOM}@db/shop", RANDOM),
    ],
)
def test_a_key_is_found_whole_and_once(text, key):
    assert likely_keys(text) == [key]


@pytest.mark.parametrize(
    "text",
    [
        "OPENAI_API_KEY=sk-xxxxxxxxxxxxxxxxxxxxxxxx1",
        "the task-2024-migration-of-the-billing-tables branch",
        "api_key = read_secret_from_vault_v2(name)",
        "commit 7976aa4e1c81401a223858582d8ef3c2d06a8072",
    ],
)
def test_code_and_fillers_are_no_keys(text):
    assert likely_keys(text) == []
