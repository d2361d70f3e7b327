"""What the server draws. The tests in `tests/e2e/page` show it in a browser."""

import json
import re
import time
from html import unescape
from pathlib import Path

import pytest
from msgspec import structs

import trimtab
from tests.support.build import person, prompt, reply, session_of
from tests.support.page import BEARER, read_step, request, serving, small_session
from trimtab.analysis.composition import PARTS
from trimtab.analysis.timeline import Point
from trimtab.context.change import Change, Reason
from trimtab.context.check import HostCapabilities
from trimtab.context.message import Reasoning
from trimtab.context.prices import LimitSource
from trimtab.conversations.step import take_step
from trimtab.editing.operations import PruneNow
from trimtab.sessions.catalog import Listing
from trimtab.sessions.rows import session_total
from trimtab.web import figures, wording
from trimtab.web.front.listing import families
from trimtab.web.session import cards
from trimtab.web.session.chart import MAX_BARS, RequestChart
from trimtab.web.session.selection import MAX_PAGE_SEGMENTS


def shown(html):
    return re.findall(r'<article[^>]* data-segment="([^"]+)"', html)


def link(html, pattern):
    found = re.search(rf'{pattern} href="([^"]+)"', html)
    return found and f"/ctm/{unescape(found[1])}"


def dialog(site, do, target="", **fields):
    return site.fetch("/ctm/dialog?session=s", json.dumps({"do": do, "target": target, **fields})).text


def long_session(steps):
    return session_of(prompt(), person("Go."), *(entry for n in range(steps) for entry in read_step(n, text=f"{n}.")))


@pytest.mark.parametrize("tab", wording.TABS)
@pytest.mark.parametrize("writable", [True, False])
def test_an_empty_session_has_every_tab(tab, writable):
    with serving(session_of(capabilities=HostCapabilities(writable=writable))) as site:
        assert f'id="tab-{tab}"' in site.html(tab=tab, dry_run="true")


def test_the_pages_of_a_long_session_reach_every_segment():
    with serving(long_session(260)) as site:
        for first, relation in (({}, 'rel="prev"'), ({"start": 0}, 'rel="next"')):
            html = site.html(**first)
            seen = set(shown(html))
            while following := link(html, relation):
                html = site.fetch(following).text
                assert shown(html).count("seg-system") == 1
                seen.update(shown(html))
            assert len(seen) == 522


def test_a_page_grows_for_its_reader_up_to_the_limit():
    with serving(long_session(400)) as site:
        origin = site.first.log.by_seq(100).origin
        found = shown(site.html(keep=origin))
        assert (found[1], len(found)) == ("seg-100", MAX_PAGE_SEGMENTS + 1)
        assert "seg-100" in shown(site.html(segment=origin))


def test_every_system_prompt_that_is_sent_is_shown_and_only_the_newest_can_be_edited():
    with serving(session_of(prompt("Old rules."), person("Go."), prompt("New rules."), request())) as site:
        assert shown(site.html()) == ["seg-system", "seg-0", "seg-1"]
        assert site.state("replace", segmentId="seg-0", content="x")["notice"]["code"] == "protected_segment"
        assert re.search("Old rules.*Go.*New rules", site.html(request=1).partition('id="segments"')[2], re.DOTALL)


def test_a_link_to_a_compacted_segment_leads_to_the_request_that_held_it(site):
    step = site.first.log.surface.messages[3:5]
    site.extend(
        Change(batch="b", reason=Reason.COMPACTION, span=(step[0].id, step[1].id), messages=(person("Summary"),))
    )
    html = site.html(segment=step[1].origin)
    assert "Request 2 of 5" in html and "data-wanted" in html and "seg-4" in shown(html)


def test_a_huge_text_is_cut_and_says_so():
    huge = person("word " * cards.MAX_SHOWN_CHARS)
    with serving(session_of(huge)) as site:
        html = site.html(open=huge.origin)
    assert "Only the start is shown" in html and len(html) < 1.5 * cards.MAX_SHOWN_CHARS


@pytest.mark.parametrize(
    ("query", "status"),
    [("session=other", 404), ("session=s&request=6", 404), ("session=s&tab=x", 400), ("start=-1", 400)],
)
def test_a_bad_address_gets_a_page_that_says_so(site, query, status):
    answer = site.fetch(f"/ctm/view?{query}", headers=BEARER | {"Accept": "text/html"})
    assert answer.status == status and "This page cannot be shown." in answer.text


def test_a_problem_is_worded_on_top_and_an_unknown_one_still_shows(site):
    problems = {"damaged_lines": wording.PROBLEMS["damaged_lines"], "brand_new": "brand_new"}
    for code, sentence in problems.items():
        site.on_loop(site.first.report, code, "<detail>")
        assert f'{sentence} <small lang="en">&lt;detail&gt;' in site.html().partition('id="usage"')[0]


def test_every_problem_that_the_source_reports_has_its_sentence():
    source = "".join(path.read_text(encoding="utf-8") for path in Path(trimtab.__file__).parent.rglob("*.py"))
    reported = set(re.findall(r'\.report\(\s*"(\w+)"', source))
    assert "store_unavailable" in reported
    assert reported - set(wording.PROBLEMS) == set()


def test_a_rewrite_that_has_not_paid_yet_shows_as_a_loss():
    with serving(small_session(compact_receipts=False)) as site:
        site.state("pruneNow")
        site.step()
        site.extend(request(uncached=1000))
        assert session_total(site.first).saved_usd < 0
        assert re.search(
            r'id="net-usd"\s*>\s*<dt>Extra cost</dt>\s*<dd class="value">\$0\.\d+<', site.html(tab="pruning"), re.DOTALL
        )


def test_the_dialog_of_a_preview_says_what_the_model_still_sees(site):
    assert "A preview: the model still sees this message." in dialog(site, "delete", "seg-4")
    assert "A preview: the model still sees these messages." in dialog(site, "rollback", "seg-4")


def test_the_dialog_says_when_roles_will_be_lost():
    with serving(small_session(capabilities=HostCapabilities(keeps_roles=False), apply_for_real=True)) as site:
        assert 'id="quoted"' in dialog(site, "replace", "seg-7", draft="Fixed.")
        assert 'id="quoted"' not in dialog(site, "replace", "seg-2", draft="Fix it.")
        assert 'id="quoted"' not in dialog(site, "delete", "seg-4")


def test_subagents_stand_under_their_root_and_a_cycle_hides_nobody():
    parents = {"root": None, "child": "root", "grandchild": "child", "orphan": "gone", "a": "b", "b": "a"}
    listings = [Listing(name, "pi", f"Ask {name}", parent_id=parent) for name, parent in parents.items()]

    def outline(query):
        return {family.parent.id: [one.id for one in family.subagents] for family in families(listings, query)}

    assert outline("") == {"root": ["child", "grandchild"], "orphan": [], "a": [], "b": []}
    assert outline("PI grand") == {"grandchild": []}


def test_a_log_that_was_pruned_shows_its_real_savings_and_no_simulation():
    pruned = small_session(compact_receipts=False)
    pruned.perform(PruneNow(session_id="s"))
    take_step(pruned, time.time())
    with serving(session_of(*pruned.log.entries, request(), capabilities=HostCapabilities(writable=False))) as site:
        html = site.html(tab="pruning")
    assert 'id="rewrites"' in html and "simulat" not in html and "pruneNow" not in html


def test_a_chart_of_many_requests_keeps_a_lone_cache_miss():
    points = [Point(1000, 0 if number == 4321 else 1000, True) for number in range(10_000)]
    chart = RequestChart.of(points, [])
    assert chart.cached_bars.count("M") < MAX_BARS
    assert chart.uncached_bars == "M4316 100.0V0.0h13V100.0z"


@pytest.mark.parametrize(
    "preamble",
    ["<path>a.py</path>\n<type>file</type>\n<content>\n", "Chunk ID: 1\nWall time: 0.1 seconds\nOutput:\n", ""],
)
def test_a_closed_result_starts_after_its_hosts_preamble(preamble):
    with serving(session_of(*read_step("a", text=f"{preamble}import os"))) as site:
        assert '<p class="mono">import os</p>' in site.html()


def test_the_limit_in_force_is_named_with_its_source_and_why_nothing_was_pruned():
    with serving(small_session(enabled=False)) as site:
        site.first.facts.learn(window_tokens=50_000)
        line = " ".join(site.html().partition('id="limit"')[2].partition("</p>")[0].split())
    assert "window of 50k tokens (stated by the agent)." in line
    assert "Nothing has been pruned. Pruning is switched off." in line


def test_a_repeated_read_of_what_was_cut_shows_beside_the_savings():
    with serving(small_session(compact_receipts=False)) as site:
        site.state("pruneNow")
        site.step()
        site.extend(*read_step("alpha"), request())
        assert "signs of harm: 1" in site.html()
        assert "Restores: 0. Repeats: 1." in site.html(tab="pruning")


def test_every_kind_of_change_and_part_and_limit_has_its_words():
    assert set(Reason) == set(wording.CHANGES)
    assert set(PARTS) < set(wording.PARTS)
    assert set(LimitSource) == set(wording.LIMIT_SOURCES)


def test_a_past_request_shows_nothing_that_it_did_not_hold():
    gone, first, second = person("Compacted at once."), prompt("First rules."), prompt("Later rules.")
    compaction = Change(batch="b", reason=Reason.COMPACTION, span=(gone.id,), messages=(person("Summary."),))
    with serving(session_of(first, person("Go."), request(), gone, compaction, request(), second, request())) as site:
        assert "Later rules." not in site.html(request=1, open=first.origin)
        assert "Compacted at once." not in site.html(request=2)


def test_a_cost_too_small_to_print_is_not_also_called_approximate():
    assert (figures.about(figures.FILTERS["usd"](0.00001)), figures.about(figures.FILTERS["usd"](0.5))) == (
        "<$0.0001",
        "≈$0.50",
    )


def test_dropped_reasoning_is_named_and_is_not_offered_back():
    thought = reply("Done.", Reasoning("Let me think. " * 50))
    bare = structs.replace(thought, id="bare", blocks=thought.blocks[:1])
    cut = Change(batch="b", reason=Reason.OLD_REASONING, span=(thought.id,), messages=(bare,))
    with serving(session_of(person("Go."), request(), thought, cut, request())) as site:
        assert "reasoning dropped" in site.html() and 'data-do="bringBack"' not in site.html()
        assert "Old reasoning" in site.html(tab="pruning")


def test_a_dry_run_keeps_its_controls_and_says_what_pruning_would_save():
    with serving(small_session(dry_run=True)) as site:
        html = site.html(tab="pruning")
    assert all(words in html for words in ("Pruning would save", "What pruning would have done", "Prune now"))


def test_a_list_without_a_search_of_the_text_says_what_it_searched(site):
    html = unescape(site.html(session="", q="lexer"))

    assert "No first prompt, project, agent or model matches." in html and "Nothing matches." not in html
