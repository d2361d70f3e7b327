"""Numbers and times as the page prints them. A figure that is unknown is a dash."""

from collections.abc import Callable
from datetime import datetime

UNKNOWN = "–"


def compact(count: float | None) -> str:
    """Three digits at most: 812, 8.1k, 81.2k, 812k, 8.12M."""
    if count is None:
        return UNKNOWN
    for unit, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(count) >= unit * 0.9995:
            scaled = count / unit
            return _signed(f"{scaled:.{2 if suffix == 'k' and abs(scaled) < 10 else 3}g}{suffix}")
    return _signed(str(round(count)))


def exact(count: float | None) -> str:
    return UNKNOWN if count is None else _signed(f"{round(count):,}")


def percent(share: float | None) -> str:
    if share is None:
        return UNKNOWN
    # Neither a little nor nearly all may read as none or all.
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else _signed(f"{share:.0%}")


def usd(amount: float | None) -> str:
    if amount is None:
        return UNKNOWN
    if 0 < amount < 0.0001:
        return "<$0.0001"
    digits = 4 if 0 < abs(amount) < 0.01 else 2
    return f"{'−' if amount < 0 else ''}${abs(amount):,.{digits}f}"


def about(figure: str) -> str:
    """Mark a printed figure as an estimate, unless it is a bound or unknown."""
    return figure if figure.startswith(("<", UNKNOWN)) else f"≈{figure}"


def size(count_bytes: int | None) -> str:
    if count_bytes is None:
        return UNKNOWN
    return f"{count_bytes / 1e6:,.1f} MB" if count_bytes >= 1e6 else f"{max(count_bytes / 1e3, 1):.0f} kB"


def moment(unix_s: float | None) -> str:
    """A time in the server's zone, which on loopback is also the reader's."""
    try:
        return f"{datetime.fromtimestamp(unix_s):%Y-%m-%d %H:%M}" if unix_s else UNKNOWN
    except (OverflowError, OSError, ValueError):
        return UNKNOWN


def _signed(text: str) -> str:
    return text.replace("-", "−")


FILTERS: dict[str, Callable[..., str]] = {
    function.__name__: function for function in (compact, exact, percent, usd, about, size, moment)
}
