import re
from dataclasses import dataclass

_SHARE = re.compile(r"\d+(\.\d+)?\s*%")


@dataclass(frozen=True)
class Limit:
    """A size of context: a share of the model's window, or a count of tokens."""

    share: float | None = None
    tokens: int | None = None

    @classmethod
    def parse(cls, value: object) -> "Limit":
        text = str(value).strip()
        if text.isascii() and text.isdigit() and int(text) > 1:
            return cls(tokens=int(text))
        if _SHARE.fullmatch(text) and float(text[:-1]) <= 100:
            return cls(share=float(text[:-1]) / 100)
        if re.fullmatch(r"0(\.\d+)?", text):
            return cls(share=float(text))
        raise ValueError("Expected a share of the window such as 60%, or a token count such as 25000")

    def in_tokens(self, window_tokens: int | None) -> int | None:
        """It is None for a share of a window that is not known."""
        if self.share is None:
            return self.tokens
        return None if window_tokens is None else int(self.share * window_tokens)

    def __str__(self) -> str:
        return str(self.tokens) if self.share is None else f"{self.share * 100:g}%"
