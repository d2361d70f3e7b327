"""A long task for the strict provider's script, and what every host must make of it."""

import base64
import re
from itertools import pairwise

from tests.support.provider import Call, Turn

READS = 16
WINDOW_TOKENS = 24_000  # The reads add up to more than twice this.
LOST_LINE = "on line 150"


def reading_task(seen):
    """Read many files, two at once in every fourth step. Then search for a line that was cut, and restore its file."""
    topic, step = topic_of(seen), seen.step
    if step < READS:
        names = [f"{topic}{step}", f"{topic}{step}b"] if step % 4 == 1 else [f"{topic}{step}"]
        return Turn(f"Step {step}.", [Call("read", {"file_path": name}) for name in names])
    if "context_search" not in seen.text:
        return Turn("Finished.")
    if step == READS:
        return Turn("Searching.", [Call("context_search", {"query": f"0 file says something plain {LOST_LINE}"})])
    if step == READS + 1:
        origin = re.search(rf"(\w{{10}}):150: the {topic}0 file", seen.text)[1]
        return Turn("Restoring.", [Call("context_restore", {"id": origin, "start_line": 149, "end_line": 151})])
    return Turn("Finished.")


def screenshot_url(number):
    return "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n the screen at step %d" % number).decode()


def screenshot_task(seen):
    """Take screenshots until the first has gone, and then restore that one."""
    if "Restoring." in seen.text:
        return Turn("Finished.")
    if hidden := re.search(r"\[trimtab (\w+) older image", seen.text):
        return Turn("Restoring.", [Call("context_restore", {"id": hidden[1]})])
    return Turn("Looking.", [Call("screenshot", {"number": seen.step})] if seen.step < READS else [])


def topic_of(seen):
    return re.search(r"Look into (\w+)\.", seen.text)[1]


def accepted(provider, topic):
    return [seen for seen in provider.seen if not seen.refusal and topic_of(seen) == topic]


def assert_pruned(requests):
    """The task ran to its end within the window, and most requests could be read from the provider's cache."""
    assert requests[-1].step >= READS and requests[-1].markers
    assert max(seen.tokens for seen in requests) <= WINDOW_TOKENS
    rewrites = sum(not later.extends(earlier) for earlier, later in pairwise(requests))
    assert 1 <= rewrites <= READS // 2


def assert_restored(requests, topic):
    line = f"the {topic}0 file says something plain on line 151"
    assert line not in requests[-2].text and line in requests[-1].text
