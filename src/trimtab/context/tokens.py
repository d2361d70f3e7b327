"""Token estimates. No tokenizer ships with trimtab, so whatever shows these must call them estimates.

These are the same for every model. `context.sizes` turns them into a conversation's own tokens.
"""

CHARS_PER_TOKEN = 4
FRAMING_TOKENS = 4  # A provider adds about so many tokens around each message and each call.


def estimate_tokens(text: str) -> int:
    # Outside ASCII, a character is about one token.
    wide = 0 if text.isascii() else len(text) - len(text.encode("ascii", "ignore"))
    return wide + -(-(len(text) - wide) // CHARS_PER_TOKEN)
