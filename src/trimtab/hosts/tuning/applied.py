"""The changes that `trimtab apply` has made. Each is recorded before it is made, so it can always be taken back."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from trimtab.analysis.waste import Cause
from trimtab.errors import TrimtabError
from trimtab.hosts.service.edits.files import FileChange, FileDraft, write_text
from trimtab.hosts.service.edits.lines import AddLine
from trimtab.hosts.service.state import load_state
from trimtab.hosts.tuning.suggestions import Suggestion
from trimtab.reports.costs import advice
from trimtab.reports.costs.breakdown import Breakdown, Line
from trimtab.reports.costs.effects import Effect, effect_of
from trimtab.reports.costs.items import CostItem, SideFigure, Spent

FILE_NAME = "applied.json"


class AppliedChange(Struct, frozen=True):
    """It is stored, and `apply --undo` must be able to read what any earlier release has written."""

    code: str
    agent: str
    time: float
    items: tuple[CostItem, ...]
    change: FileChange

    @property
    def advice(self) -> advice.Advice:
        return advice.Advice(self.code, self.agent, tuple(Line(item.kind, item.name, usd=0) for item in self.items))

    def effect(self, whole: Breakdown) -> Effect:
        own, aimed_at = whole.of_agent(self.agent), set(self.items)
        if self.code == SideFigure.LONG_CACHE:  # Sessions that have the long cache cannot save by getting it.
            aimed_at = {CostItem(Spent.CACHE_MISSES, Cause.PAUSE)}
        elif self.code == SideFigure.REPEATED_READS:  # Later sessions read other files.
            aimed_at = {line.item for line in own.lines(SideFigure.REPEATED_READS)}
        return effect_of(own, aimed_at, self.time)


def planned_change(suggestion: Suggestion) -> FileChange:
    """Nothing is written. It raises `TrimtabError` for a file that cannot be changed safely."""
    assert suggestion.file
    is_json = suggestion.file.suffix == ".json"
    draft = FileDraft(suggestion.file, {}, "{}\n" if is_json else "")
    for setting in suggestion.settings:
        if is_json:
            draft.set_json(setting.keys, setting.value, appends=setting.appends)
        else:
            assert isinstance(setting.value, str | int)
            draft.set_toml(setting.keys, setting.value)
    if not suggestion.settings:
        draft.add(AddLine(suggestion.line))
    return draft.change()


class AppliedChanges:
    """Every method may raise `TrimtabError`."""

    def __init__(self, home: Path) -> None:
        self._path = home / FILE_NAME

    def all(self) -> list[AppliedChange]:
        """The oldest comes first."""
        try:
            with suppress(FileNotFoundError, NotADirectoryError):
                return msgspec.json.decode(self._path.read_bytes(), type=list[AppliedChange])
        except (OSError, ValueError) as error:
            raise TrimtabError(f"Cannot read {self._path}: {error}. If it is damaged, move it aside.") from None
        return []

    def in_force(self) -> list[AppliedChange]:
        """Those that the person has not changed since. A report goes on without what it cannot read."""
        with suppress(TrimtabError):
            return [one for one in self.all() if one.change.is_in_place()]
        return []

    def make(self, piece: advice.Advice, change: FileChange) -> None:
        earlier, state = self.all(), load_state(self._path.parent)
        change = change.after([*(state.file_changes if state else ()), *(one.change for one in earlier)])
        # The paths of files come from conversations, and neither a redaction nor `forget` reaches this record.
        items = tuple(line.item for line in piece.lines if line.kind != SideFigure.REPEATED_READS)
        self._save([*earlier, AppliedChange(piece.code, piece.agent, time.time(), items, change)])
        try:
            change.apply()
        except TrimtabError:
            self._save(earlier)
            raise

    def take_back(self, applied: AppliedChange) -> None:
        applied.change.revert()
        self._save([one for one in self.all() if one.time != applied.time])

    def _save(self, changes: Sequence[AppliedChange]) -> None:
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_text(self._path, msgspec.json.encode(changes).decode())
        except OSError as error:
            raise TrimtabError(f"Cannot write {self._path}: {error.strerror}.") from None
