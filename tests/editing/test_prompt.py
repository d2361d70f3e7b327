import pytest

from tests.support.build import person, prompt, session_of
from trimtab.editing import operations as ops
from trimtab.editing.prompt import MergedPrompt, merge_prompt, shows_override

OWN = "You are an agent.\n\nUse the tools.\n\nToday is 2026-12-01."
PLAN = "\n\nPlan mode is on.\nChange no file."
PLANNING = OWN.replace("tools.", "tools." + PLAN)


@pytest.mark.parametrize(
    "wanted", ["Talk like a pirate.\n\nBe brief.", OWN + "\nBe brief.", OWN.replace("Use", "Shun")]
)
@pytest.mark.parametrize("present", [PLANNING, OWN + PLAN])
def test_a_section_that_the_host_adds_is_sent_with_the_override(wanted, present):
    merged = merge_prompt(OWN, wanted, present)
    assert PLAN.strip() in merged.text
    assert merged.text.replace(PLAN.strip(), "").split() == wanted.split()
    assert not merged.withheld
    assert shows_override(OWN, wanted, merged.text)
    assert not shows_override(OWN, wanted, present)


def test_a_section_that_the_host_drops_leaves_the_override():
    assert merge_prompt(PLANNING, "Be brief.\n" + PLANNING, OWN) == MergedPrompt("Be brief.\n" + OWN)


def test_a_line_that_only_the_host_changed_follows_the_host():
    tomorrow = OWN.replace("12-01", "12-02")
    assert merge_prompt(OWN, OWN.replace("Use", "Shun"), tomorrow) == MergedPrompt(tomorrow.replace("Use", "Shun"))


def test_a_line_that_both_changed_follows_the_person_and_is_reported():
    merged = merge_prompt(OWN, "Be brief.", OWN.replace("12-01", "12-02") + PLAN)
    assert merged == MergedPrompt("Be brief." + PLAN, withheld=("Today is 2026-12-02.",))


def test_overrides_build_on_each_other():
    session = session_of(prompt(OWN), person("go"), apply_for_real=True)
    assert session.edit_state.prompt_for(OWN) is None
    for text in ("Be brief.", "Be brief.\nBe kind."):
        session.perform(ops.Replace(session_id="s", segment_id="seg-system", content=text))
    assert session.edit_state.prompt_for(OWN + PLAN).text == "Be brief.\nBe kind." + PLAN
