"""Choosing a language, and the templates in it."""

import functools
import gettext
from pathlib import Path

import jinja2

from trimtab.web import figures, markup, wording

LANGUAGES = {"en": "en", "zh": "zh-Hans"}  # Each language has its tag in HTML.
DOMAIN, LOCALE_FOLDER = "page", Path(__file__).with_name("locale")


def choose_language(asked: str, accept_language: str) -> str:
    """The language that was asked for or, failing that, the first of the browser's that the page speaks."""
    tags = (tag.strip().lower()[:2] for tag in (asked, *accept_language.split(",")))
    return next((tag for tag in tags if tag in LANGUAGES), "en")


@functools.cache
def templates(language: str) -> jinja2.Environment:
    translations = gettext.translation(DOMAIN, LOCALE_FOLDER, [language], fallback=language == "en")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("trimtab.web"),
        extensions=["jinja2.ext.i18n"],
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.install_gettext_translations(translations, newstyle=True)  # type: ignore[attr-defined]

    def worded(code: str, table: dict[str, str]) -> str:
        return translations.gettext(table[code]) if code in table else code

    environment.filters.update(figures.FILTERS, **markup.FILTERS, worded=worded)
    environment.globals.update(language=language, language_tag=LANGUAGES[language], words=wording)
    return environment
