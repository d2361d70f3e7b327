import pytest

from trimtab.context.families import binds_reasoning, can_drop_reasoning


@pytest.mark.parametrize(
    ("model", "binds", "can_drop"),
    [
        ("claude-opus-5-6", True, True),
        ("claude-sonnet-6", True, True),
        ("us.anthropic.claude-opus-5-5-v1:0", True, True),
        ("anthropic/claude-fable-5.1", True, True),
        ("Claude-5.5-Sonnet", True, True),
        ("claude-opus-latest", True, True),
        ("claude-fable-5", False, True),
        ("claude-sonnet-4-20250514", False, True),
        ("claude-3-7-sonnet-20250219", False, True),
        ("openai/gpt-6.3-astra", False, True),
        ("deepseek-v4-pro", False, False),
        ("kimi-k2", False, False),
        ("team-smart", False, False),
    ],
)
def test_a_models_name_tells_what_may_happen_to_its_reasoning(model, binds, can_drop):
    assert (binds_reasoning(model), can_drop_reasoning(model)) == (binds, can_drop)
