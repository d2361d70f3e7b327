"""Each way to change a session, in Chromium and in both languages. `site.step()` gives what the model would get."""

from playwright.sync_api import expect

from tests.support.browser import act, card, confirm
from tests.support.build import listing
from tests.support.page import read_step, request, small_session
from trimtab.context.check import HostCapabilities
from trimtab.hosts.sample.agent import SESSION_ID, SampleAgent
from trimtab.settings.schema import Settings
from trimtab.web.wording import NOTICES, REAL_NOTICES


def test_an_edit_is_a_preview_then_pending_then_applied_then_undone(visitor):
    site = visitor.serve()
    page = visitor.open(site.address())
    edited = page.locator(".segment.person").first
    act(page, "seg-2", "replace")
    expect(page.locator("#draft")).to_have_value("Fix the parser.")
    page.locator("#draft").fill("Fix the 词法 parser.")
    expect(page.locator("#dialog-footer")).to_contain_text(visitor("A preview: the model will not see this change."))
    visitor.audit(page)
    confirm(page)
    expect(page.locator("#previews")).to_contain_text(
        visitor("The model does not see your previews (%(count)s).", count=1)
    )
    assert "Fix the parser." in site.step()

    act(page, "seg-2", "toggle")
    expect(edited.locator(".diff ins mark")).to_contain_text("词法")
    visitor.audit(page)
    page.get_by_role("button", name=visitor("Apply them")).click()
    expect(edited.locator(".stage")).to_contain_text(visitor("pending"))
    expect(page.locator("#realtime")).to_be_checked()
    expect(page.locator("#previews")).to_have_count(0)

    assert "Fix the 词法 parser." in site.step()
    expect(edited).to_have_attribute("data-stage", "applied")
    expect(page.locator("#applied")).to_contain_text(
        visitor("The model sees your applied edits. The agent's own chat still shows the original.")
    )
    page.locator("#undo").click()
    confirm(page)
    assert "Fix the parser." in site.step()


def test_a_delete_shows_all_that_it_takes_along_and_goes_to_the_trash(visitor):
    site = visitor.serve()
    page = visitor.open(site.address())
    page.locator("#realtime").click()
    expect(page.locator("#realtime")).to_be_checked()
    act(page, "seg-4", "delete")
    expect(page.locator("#impact ul").first.locator("li")).to_contain_text(["Reading alpha.", "src/alpha.py"])
    before, total = list(site.first.log.surface), site.first.log.sizes.total
    freed = page.locator("#freed .value").inner_text()
    expect(page.locator("#lost-cache .value")).to_contain_text("$0.0")
    visitor.audit(page)
    confirm(page)
    expect(card(page, "seg-4")).to_have_attribute("data-stage", "queued")
    assert listing("alpha") not in site.step()
    assert freed == f"≈{total(before) - total(site.first.log.surface):,}"
    expect(page.locator(".segment.placeholder")).to_have_attribute("data-stage", "applied")

    page.locator("[data-tab=history]").click()
    page.locator("#trash summary").first.click()
    page.locator("#trash [data-do=copy]").first.click()
    expect(page.locator("#notice")).to_have_text(visitor("Copied."))
    assert page.evaluate("navigator.clipboard.readText()") == listing("alpha")
    visitor.audit(page)


def test_rollback_snapshots_undo_and_reset(visitor):
    page = visitor.open(visitor.serve().address())
    act(page, "seg-7", "rollback")
    confirm(page)
    expect(page.locator("#notice")).to_have_text(visitor(NOTICES["rolled_back"]).format(count=5))
    expect(page.locator(".segment.gone")).to_have_count(5)
    visitor.audit(page)

    page.locator("[data-tab=history]").click()
    page.locator("#snapshot-label").fill("<short>")
    page.keyboard.press("Enter")
    expect(page.locator("[data-snapshot]")).to_contain_text(
        ["<short>", f"{visitor('Before the rollback to:')} {visitor('Assistant')} The parser"]
    )
    page.locator("[data-do=restore]").last.click()
    confirm(page)
    page.locator("[data-tab=context]").click()
    expect(page.locator(".segment:not(.gone)")).to_have_count(13)
    page.locator("#undo").click()
    expect(page.locator(".segment.gone")).to_have_count(5)

    page.locator("[data-tab=history]").click()
    page.locator("[data-do=reset]").click()
    confirm(page)
    expect(page.locator("[data-snapshot], [data-edit], #previews")).to_have_count(0)


def test_the_system_prompt_is_overridden_and_a_refusal_keeps_the_draft(visitor):
    site = visitor.serve(small_session(apply_for_real=True))
    page = visitor.open(site.address())
    expect(page.locator("[data-role=system] [data-do=delete], .injected [data-do=replace]")).to_have_count(0)
    act(page, "seg-system", "replace")
    page.locator("#draft").fill(" ")
    expect(page.locator("[data-refusal]")).to_have_text(visitor(NOTICES["empty_content"]))
    expect(page.locator("[data-do=confirm]")).to_be_disabled()
    for _ in range(3):
        page.keyboard.press("Escape")
    expect(page.locator("#draft")).to_have_value(" ")
    page.locator("#draft").fill("Work in {{cwd}}.")
    confirm(page)
    expect(card(page, "seg-system")).to_contain_text("Work in {{cwd}}.")
    expect(page.locator("#notice")).to_have_text(visitor(REAL_NOTICES["replaced_system"]))
    assert site.first.edit_state.prompt_for("You are a coding agent.").text == "Work in {{cwd}}."


def test_a_verdict_is_set_by_hand_and_cleared(visitor):
    page = visitor.open(visitor.serve().address())
    act(page, "seg-4", "toggle")
    expect(card(page, "seg-4").locator(".why")).to_contain_text(visitor("A later segment is nearly the same."))
    card(page, "seg-4").locator("select").select_option("effective")
    expect(card(page, "seg-4").locator(".verdict")).to_have_text(visitor("effective"))
    card(page, "seg-4").locator("select").select_option("")
    expect(card(page, "seg-4")).to_have_attribute("data-verdict", "redundant")


def test_pin_dry_run_pause_prune_now_and_bring_back(visitor):
    site = visitor.serve(small_session(compact_receipts=False))
    page = visitor.open(site.address())
    act(page, "seg-6", "pin")
    expect(card(page, "seg-6").locator(".pinned")).to_have_text(visitor("pinned"))
    page.locator("[data-tab=pruning]").click()
    page.locator("#dry-run").click()
    expect(page.locator("#plan li")).to_contain_text(["src/alpha.py"])
    page.get_by_role("button", name=visitor("Pause")).click()
    expect(page.locator("#schedule h2")).to_have_text(visitor("Pruning is paused"))
    assert listing("alpha") in site.step()
    page.get_by_role("button", name=visitor("Prune now")).click()
    expect(page.locator("[data-do=pruneNow]")).to_be_disabled()
    sent = site.step()
    assert listing("alpha") not in sent and listing("beta") in sent
    site.extend(request())
    expect(page.locator("#chart .dot.event-pruning")).to_have_count(1)
    visitor.audit(page)

    page.locator("#assessed a", has_text="src/alpha.py").click()
    trimmed = page.locator("[data-wanted]")
    expect(trimmed.locator(".judgement")).to_contain_text(visitor("local judge"))
    expect(trimmed.locator(".kept-lines")).to_contain_text(f"{visitor('Lines that stay:')} 1")
    trimmed.get_by_role("button", name=visitor("Bring back")).click()
    expect(page.locator("#freed dt")).to_have_text(visitor("Tokens added"))
    expect(page.locator("#lost-cache .value")).to_contain_text("$0.0")
    confirm(page)
    assert listing("alpha") in site.step()
    expect(trimmed.locator(".pinned")).to_be_visible()


def test_a_session_that_is_not_live_offers_only_previews(visitor):
    page = visitor.open(visitor.serve(small_session(capabilities=HostCapabilities(writable=False))).address())
    act(page, "seg-4", "delete")
    confirm(page)
    expect(page.locator("#previews")).to_contain_text(
        visitor("trimtab only views this session, and never writes its log.")
    )
    expect(page.locator("[data-do=setRealtime]")).to_have_count(0)


def test_of_two_racing_tabs_the_one_that_looked_at_old_state_changes_nothing(visitor):
    site = visitor.serve()
    first, second = visitor.open(site.address()), visitor.open(site.address())
    for page, text in ((first, "From the first."), (second, "From the second.")):
        act(page, "seg-2", "replace")
        page.locator("#draft").fill(text)
    # The second tab's click is on its way while the first one's is carried out.
    held = []
    second.route("**/ctm?*", lambda route: held.append(route), times=1)
    with second.expect_request("**/ctm?*"):
        second.locator("[data-do=confirm]").click()
    confirm(first)
    held[0].continue_()
    expect(second.locator("#dialog-failure")).to_have_text(visitor(NOTICES["stale_version"]))
    expect(second.locator("#overtaken")).to_be_visible()
    expect(second.locator("#draft")).to_have_value("From the second.")
    assert [edit.content for edit in site.first.edit_state.edits] == ["From the first."]
    confirm(second)
    expect(card(first, "seg-2")).to_contain_text("From the second.")


def test_an_edit_keeps_line_endings_and_a_lone_surrogate(english):
    site = english.serve()
    site.extend(*read_step("dos", text="one\r\ntwo \ud83d\r\n"))
    page = english.open(site.address())
    act(page, "seg-14", "replace")
    page.locator("#draft").press_sequentially("0\n")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#previews")).to_be_visible()
    assert site.first.edit_state.edits[0].content == "0\r\none\r\ntwo \ud83d\r\n"


def test_a_receipt_of_the_sample_names_its_originals_and_brings_them_back(visitor):
    site = visitor.serve(SampleAgent(Settings()).session(SESSION_ID))
    page = visitor.open(site.address(verdict="pruned"))
    receipt = page.locator(".segment.receipt").first
    originals = site.first.log.covers[receipt.get_attribute("data-origin")]
    receipt.locator(".toggle .icon").click()
    expect(receipt.locator(".covered .line")).to_have_count(len(originals))
    expect(receipt.locator(".judgement").first).to_contain_text(visitor("in a receipt"))
    receipt.locator("[data-do=bringBack]").click()
    confirm(page)
    page.locator("#filter-verdict").select_option("pinned")
    expect(page.locator(".segment[data-stage=applied]")).to_have_count(len(originals))
