"""Plays the story through the engine, as a host would, with a modelled cache in the provider's place."""

import asyncio
import json
import time
from collections.abc import Sequence

from msgspec import structs

from trimtab.context.change import Change, Reason
from trimtab.context.check import HostCapabilities
from trimtab.context.entries import Request, ToolDefinition
from trimtab.context.message import Block, Call, Message, Reasoning, Role, Source, Text, block_tokens, short_id
from trimtab.context.usage import Usage
from trimtab.conversations.step import take_step
from trimtab.editing.operations import PruneNow
from trimtab.editing.state import Stage
from trimtab.hosts.sample.story import PROMPT, AgentStep, Story, UserTurn
from trimtab.pruning.accounting.cache import PromptCache
from trimtab.sessions.catalog import Catalog, Listing
from trimtab.sessions.facts import HostFacts
from trimtab.sessions.rows import session_cost
from trimtab.sessions.session import Session
from trimtab.settings.schema import Settings
from trimtab.store.records import SessionKey
from trimtab.store.sessions import Store

SESSION_ID, MODEL, AGENT = "sample", "claude-sonnet-4-5", "sample"
WINDOW_TOKENS = 128_000
TOOL_SIZES = {
    "bash": 610,
    "edit": 340,
    "read": 280,
    "grep": 260,
    "web_fetch": 210,
    "write": 170,
    "glob": 110,
    "mcp__tracker__search_issues": 410,
    "mcp__tracker__create_issue": 330,
    "mcp__tracker__add_comment": 180,
}
TOOLS = tuple(ToolDefinition(name, tokens) for name, tokens in TOOL_SIZES.items())
TOOLS_TOKENS = sum(TOOL_SIZES.values())
STEP_S = 14
REACTION_S = 2.0  # This is long enough to see that an edit is pending.


class SampleAgent(Catalog):
    """It is also the catalog of its one session. Nothing is written to disk."""

    def __init__(self, settings: Settings) -> None:
        capabilities = HostCapabilities(restore_tool="context_restore")
        self._session = Session(SessionKey("sample", SESSION_ID), capabilities, settings, Store(None), stores_log=True)
        self._session.facts = HostFacts(agent=AGENT, model=MODEL)
        self._session.facts.learn(window_tokens=WINDOW_TOKENS)
        self._story, self._cache, self._followed = Story(), PromptCache(), 0
        self._timer: asyncio.TimerHandle | None = None
        beats = list(self._story)
        delays = [beat.pause_s if isinstance(beat, UserTurn) else STEP_S for beat in beats]
        self._now = time.time() - sum(delays)
        self._say(Role.SYSTEM, Source.PROMPT, Text(PROMPT))
        for beat, delay_s in zip(beats, delays, strict=True):
            self._now += delay_s
            if isinstance(beat, UserTurn):
                self._say(Role.USER, Source.PERSON, Text(beat.text))
                if beat.prunes and settings.enabled:
                    # A second fold would hide the trims and the receipts that the sample is to show.
                    self._session.settings = structs.replace(settings, fold_when="never")
                    self._session.perform(PruneNow(session_id=SESSION_ID))
            else:
                self._play(beat)
                self._session.settings = settings
        self._session.watchers.add(self._react)

    def listings(self) -> Sequence[Listing]:
        log = self._session.log
        first = next(message.text for message in log.messages.values() if message.source is Source.PERSON)
        return [Listing(SESSION_ID, AGENT, first, "tidewater", MODEL, self._now, cost=session_cost(self._session))]

    def session(self, session_id: str) -> Session | None:
        return self._session if session_id == SESSION_ID else None

    def _react(self) -> None:
        """The agent takes one more step whenever something waits for one."""
        edit_state, delivery = self._session.edit_state, self._session.view.delivery
        waits = edit_state.prune_requested or Stage.QUEUED in map(delivery.stage, edit_state.real_edits)
        if waits and self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(REACTION_S, self._encore)

    def _encore(self) -> None:
        self._now = time.time()
        edit_state = self._session.edit_state
        override = edit_state.prompt_for(PROMPT)
        text = override.text if override else edit_state.redactor.text(PROMPT)
        if text != self._session.log.prompts[-1].text:
            self._replace_prompt(text)
        self._play(self._story.encore())
        self._timer = None

    def _replace_prompt(self, text: str) -> None:
        old, new = self._session.log.prompts[-1], self._message(Role.SYSTEM, Source.PROMPT, Text(text))
        self._session.extend([Change(batch=new.id, reason=Reason.HOST, span=(old.id,), messages=(new,))])

    def _play(self, step: AgentStep) -> None:
        take_step(self._session, self._now)
        number = len(self._session.log.requests)
        calls = [Call(f"call_{number}_{at}", use.tool, json.dumps(use.arguments)) for at, use in enumerate(step.uses)]
        blocks: list[Block] = [block for block in (Reasoning(step.reasoning), Text(step.text)) if block.text]
        blocks += calls
        usage = self._usage(sum(map(block_tokens, blocks)))
        tools = () if number else TOOLS
        self._session.extend(
            [Request(time=self._now, model=MODEL, usage=usage, tools_tokens=TOOLS_TOKENS, tools=tools)]
        )
        self._say(Role.ASSISTANT, Source.MODEL, *blocks)
        for call, use in zip(calls, step.uses, strict=True):
            self._say(Role.TOOL, Source.TOOL, Text(use.output), call_id=call.id)

    def _usage(self, output_tokens: int) -> Usage:
        log = self._session.log
        for entry in log.entries[self._followed :]:
            self._cache.follow(entry)
        self._followed = len(log.entries)
        hit = next(self._cache.hits(self._now, self._session.model))
        read = TOOLS_TOKENS + sum(message.tokens for message in log.surface.messages[:hit]) if hit else 0
        return Usage(3, read, TOOLS_TOKENS + log.surface.tokens - read - 3, output_tokens)

    def _say(self, role: Role, source: Source, *blocks: Block, call_id: str | None = None) -> None:
        self._session.extend([self._message(role, source, *blocks, call_id=call_id)])

    def _message(self, role: Role, source: Source, *blocks: Block, call_id: str | None = None) -> Message:
        name = short_id(SESSION_ID, str(len(self._session.log.entries)))
        return Message(id=name, origin=name, role=role, source=source, blocks=blocks, call_id=call_id, time=self._now)
