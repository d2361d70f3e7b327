"""With default settings, what a person removes from a fold stays out through all that a client does next."""

from types import SimpleNamespace

import pytest

from tests.e2e.clients import rewinds
from tests.e2e.clients.clients import Claude, Codex, OpenCode, Pi
from tests.e2e.clients.test_edits import SECRET, SUMMARY, MainPage, Session, perform
from tests.support.provider import Provider
from tests.support.proxy import has_fold

CASES = [  # the client, its model, the model that it changes to, and its arguments for a fork
    pytest.param(Claude, None, "claude-sonnet-4-6", ["--fork-session"], id="claude"),
    pytest.param(Codex, None, "gpt-5.5", None, id="codex", marks=pytest.mark.exhaustive),
    pytest.param(Pi, "openai/gpt-5.5", "anthropic/claude-sonnet-4-6", None, id="pi", marks=pytest.mark.exhaustive),
    pytest.param(
        OpenCode,
        "deepseek/deepseek-v4-pro",
        "anthropic/claude-sonnet-4-6",
        ["--fork"],
        id="opencode",
        marks=pytest.mark.exhaustive,
    ),
]


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("kind", "model", "next_model", "forking"), CASES)
@pytest.mark.parametrize("removal", ["parts", pytest.param("whole", marks=pytest.mark.exhaustive)])
def test_removals_from_a_fold_hold(removal, kind, model, next_model, forking, tmp_path):
    session = Session(file_lines=700)
    with Provider(session) as provider, MainPage(provider.url, tmp_path / "trimtab") as page:
        session.client = client = kind(tmp_path, SimpleNamespace(url=page.root), model)
        client.environ["HTTPS_PROXY"] = provider.url
        session.run(client.ask(f"Survey the files with {SECRET}."), "part1", "part2", "part3")
        session.run(client.ask("Mind the private matter.", resume=True), "part4")
        session.run(client.ask("Use the first wording.", resume=True), "part5")
        segments = {text: page.segment(text)["id"] for text in ("the part2 file", "private matter", "first wording")}
        page.ctm("setRealtime", enabled=True)
        perform(page, "pruneNow")
        assert has_fold(session.run(client.ask("Read on.", resume=True), "part6"))

        stand_in = "Use my second wording." if removal == "parts" else "deleted"
        if removal == "parts":
            assert perform(page, "delete", segmentId=segments["the part2 file"]) == "deleted_queued"
            assert perform(page, "delete", segmentId=segments["private matter"]) == "deleted_queued"
            assert perform(page, "replace", segmentId=segments["first wording"], content=stand_in) == "replaced_queued"
        else:
            page.edit("delete", "made by code and not by the user")
        perform(page, "redact", text=SECRET)
        sent = len(provider.seen)

        def run(args, *files):
            last = session.run(args, *files)
            for seen in (seen for seen in provider.seen[sent:] if seen.api):
                assert not [text for text in (SECRET, *segments) if text in seen.text], args
            assert provider.refusals == [], args
            return last.text

        rewound = run(getattr(rewinds, kind.name)(client, session.requests[-1], "Try again."), "part7")
        assert "Read on." not in rewound and stand_in in rewound

        perform(page, "pruneNow")
        assert stand_in in run([*client.ask("Take another way.", resume=True), *(forking or ())], "part8")

        page.restart()
        client.url, client.model = page.root, next_model
        client.write(client.settings())
        switching = getattr(client, "switching", lambda prompt: client.ask(prompt, resume=True))
        assert stand_in in run(switching("Think again."))
        assert next_model.endswith(session.requests[-1].body["model"])

        session.extra_tokens = 100_000  # The client compacts once its limit is lowered below this.
        run(switching("Look once more."), "part9")
        *preparations, going_on = client.compacting("Go on.")
        for args in preparations:
            run(args)
        compacted = run(going_on)
        # The last reply is kept, though a deleted one had the same words. Codex keeps no reply.
        assert SUMMARY in compacted and (kind is Codex or '"Done."' in compacted)
