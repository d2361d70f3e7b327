import gettext
from contextlib import ExitStack

import pytest

from tests.support.browser import TIMEOUT_MS, chromium, console_errors, serious_findings
from tests.support.page import serving, small_session
from trimtab.web.language import DOMAIN, LOCALE_FOLDER

LOCALES = {"en": "en-GB", "zh": "zh-CN"}


class Visitor:
    """A browser with a language. Call it with an English sentence to get the one that it should see."""

    def __init__(self, browser, language, stack):
        self.language, self._stack = language, stack
        self.context = browser.new_context(locale=LOCALES[language], permissions=["clipboard-read", "clipboard-write"])
        self.context.set_default_timeout(TIMEOUT_MS)
        self.errors = console_errors(self.context)
        self._translations = gettext.translation(DOMAIN, LOCALE_FOLDER, [language], fallback=language == "en")

    def __call__(self, english, **values):
        return self._translations.gettext(english) % values

    def serve(self, *sessions, **options):
        return self._stack.enter_context(serving(*sessions or [small_session()], **options))

    def open(self, address):
        """It returns once the page listens, which it shows by drawing itself again."""
        page = self.context.new_page()
        with page.expect_request_finished(lambda request: "redraw" in request.url):
            page.goto(address)
        return page

    def audit(self, page):
        assert serious_findings(page) == []


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


def visit(browser, language):
    with ExitStack() as stack:
        visitor = Visitor(browser, language, stack)
        yield visitor
        errors = list(visitor.errors)
        visitor.context.close()
    assert errors == []


@pytest.fixture(params=["en", pytest.param("zh", marks=pytest.mark.exhaustive)])
def visitor(browser, request):
    yield from visit(browser, request.param)


@pytest.fixture
def english(browser):
    """For what does not depend on the language."""
    yield from visit(browser, "en")
