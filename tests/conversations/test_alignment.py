from itertools import permutations

from tests.support.build import message, person, reply
from trimtab.context.change import Reason
from trimtab.context.log import Log
from trimtab.context.message import Role, Source, Text
from trimtab.matching.alignment import Alignment, changes_between


def test_the_changes_between_two_histories_lead_to_the_second_in_any_order():
    before, new = [person(str(number)) for number in range(5)], person("new")
    for after in permutations([*before, new], 4):
        log = Log(before)
        for change in changes_between(before, after, Reason.HOST, "batch", 0):
            log.append(change)
        assert tuple(log.surface) == after


def test_a_reply_that_a_compaction_keeps_is_the_newest_with_those_words():
    """Otherwise it would go with an earlier copy that a person has deleted."""
    old = [person("One."), reply("Done."), person("Two."), reply("Done."), person("Summarise."), reply("In short.")]
    new = [message(Role.USER, Source.SUMMARY, Text("The summary.")), reply("Done."), person("Go on.")]
    digests = tuple([one.text.encode() for one in side] for side in (old, new))
    assert Alignment(old, new, digests).same == {1: 3}
