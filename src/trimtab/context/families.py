"""Rules of providers that follow from a model's name, whichever API or gateway carries the request."""

import re

FIRST_BINDING_VERSIONS = {"opus": (5, 5), "sonnet": (5, 5), "haiku": (5, 5)}
FIRST_BINDING_VERSION = (5, 1)  # This holds for Claude's other families.
FIRST_GPT_WITH_BREAKPOINTS = (5, 6)  # The same version began to keep reasoning across turns.

# Gateways put prefixes before a name, write its dots as dashes, and may put the version before the family.
_VERSION = r"(?P<major>\d{1,2})(?:[-._](?P<minor>\d{1,2}))?(?!\d)"
_CLAUDE_NAMES = (
    re.compile(rf"claude[-_ ](?P<family>[a-z]+)[-_ ]?{_VERSION}"),
    re.compile(rf"claude[-_ ]{_VERSION}(?:[-_ ](?P<family>[a-z]+))?"),
    re.compile(rf"(?P<family>opus|sonnet|haiku|fable)[-_ ]?{_VERSION}"),
)
_CLAUDE = re.compile(r"claude|\b(opus|sonnet|haiku|fable)")
_OPENAI = re.compile(r"gpt-?\d|codex|\bo\d\b")
_GPT = re.compile(rf"gpt-?(?!35){_VERSION}")  # Azure writes GPT-3.5 as gpt-35.
_MISTRAL = re.compile(r"(mi|code|dev|magi|mini)stral|[mp]ixtral")


def binds_reasoning(model: str) -> bool:
    """Whether the provider refuses reasoning once anything before it has changed."""
    name = model.lower()
    for pattern in _CLAUDE_NAMES:
        if found := pattern.search(name):
            version = (int(found["major"]), int(found["minor"] or 0))
            return version >= FIRST_BINDING_VERSIONS.get(found["family"], FIRST_BINDING_VERSION)
    return bool(_CLAUDE.search(name))  # A name without a version stands for the newest model.


def can_drop_reasoning(model: str) -> bool:
    """Whether the oldest reasoning may be left out.

    Anthropic and OpenAI allow it. DeepSeek, Kimi and Gemini refuse a call without its reasoning, and others may too.
    """
    name = model.lower()
    return bool(_CLAUDE.search(name) or _OPENAI.search(name))


def forgets_reasoning(model: str) -> bool:
    """Whether the provider is known to stop rendering earlier reasoning at each user's message."""
    version = _gpt_version(model)
    return version is not None and version < FIRST_GPT_WITH_BREAKPOINTS


def takes_breakpoints(model: str) -> bool:
    """Whether OpenAI caches this model's prompts at breakpoints, which a request may set itself."""
    version = _gpt_version(model)
    return version is not None and version >= FIRST_GPT_WITH_BREAKPOINTS


def moves_system_messages(model: str) -> bool:
    """Claude takes a system message within the history only right before a reply, so it moves when that reply goes."""
    return bool(_CLAUDE.search(model.lower()))


def keeps_its_way_of_editing(model: str) -> bool:
    """Whether a model that has edited from memory in a session goes on doing so.

    In public logs Claude does. GPT's quotes of old lines come in bursts that its past does not predict, and other
    models were not measured.
    """
    return bool(_CLAUDE.search(model.lower()))


def needs_reply_after_results(model: str) -> bool:
    """Mistral refuses a user's message that comes right after a tool's result."""
    return bool(_MISTRAL.search(model.lower()))


def _gpt_version(model: str) -> tuple[int, int] | None:
    found = _GPT.search(model.lower())
    return (int(found["major"]), int(found["minor"] or 0)) if found else None
