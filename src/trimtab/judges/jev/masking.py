"""Hide what looks like a secret. Patterns cannot find every secret, and they err towards hiding too much."""

import re

MASK = "[masked]"

# Every repeat is bounded or starts at a word's edge, so that no input makes the search quadratic.
_PATTERNS = [
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----(?P<secret>(?s:.*?)(?=-----END|\Z))",
    r"(?i:\b(?:bearer|basic))[ ](?P<secret>[\w.~+/=-]{8,})",
    r"://[^\s:/@]{0,100}:(?P<secret>[^\s@/]{1,200})@",
    # This finds a name such as `password` and its value, in JSON, YAML, a shell or a flag, even if escaped once more.
    r"(?i:secret|token|passw(?:or)?d|passphrase|pwd|credentials?|cookie|(?:api|access|private|auth)[_-]?key|_key)"
    r"""(?:\\?["'])?[ \t]{0,8}(?::=|=>|[:=])[ \t]{0,8}"""
    r"""(?P<secret>\\?"[^"\n]{1,500}"|'[^'\n]{1,500}'|[^\s"',;]{4,})""",
    r"(?i:--(?:password|token|secret|api-key))[ ](?P<secret>\S{4,})",
    r"(?:\b|(?<=\\n))(?P<secret>(?:[sprk]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_|AIza|AKIA|ASIA|eyJ)[\w.-]{12,})",
]
_SECRETS = [re.compile(pattern) for pattern in _PATTERNS]
_LONG_WORD = re.compile(r"[A-Za-z0-9+_-]{32,}")


def masked(text: str) -> str:
    for pattern in _SECRETS:
        text = pattern.sub(_hide, text)
    return _LONG_WORD.sub(lambda word: MASK if _looks_random(word[0]) else word[0], text)


def _hide(match: re.Match[str]) -> str:
    start, end = match.span("secret")
    return match.string[match.start() : start] + MASK + match.string[end : match.end()]


def _looks_random(word: str) -> bool:
    """Long names have few digits; keys and digests have several."""
    return sum(map(str.isdigit, word)) >= 3 and any(map(str.isalpha, word))
