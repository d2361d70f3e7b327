"""The report's English, which the terminal prints and the page translates."""

from trimtab.analysis.fixed_start import StartPart
from trimtab.analysis.waste import Cause
from trimtab.context.figures import usd
from trimtab.reports.costs import advice
from trimtab.reports.costs.breakdown import FIXED_START
from trimtab.reports.costs.effects import PER_REQUESTS, Effect
from trimtab.reports.costs.items import LONG_CONTEXT_TOKENS, LONG_RESULT_TOKENS, SideFigure, Spent

HEADLINE = {
    "saved": "trimtab has saved about %(amount)s against the agent alone.",
    "lost": "trimtab has cost about %(amount)s more than the agent alone.",
    "would_save": "trimtab would have saved about %(amount)s against the agent alone.",
    "would_lose": "trimtab would have cost about %(amount)s more than the agent alone.",
    "would_tie": "With trimtab, the cost would have been about the same.",
    "metered_would_save": "On the subscription for %(agents)s, trimtab would have saved about %(amount)s of the usage.",
    "metered_would_lose": "On the subscription for %(agents)s, trimtab would have used about %(amount)s more.",
    "metered_would_tie": "On the subscription for %(agents)s, the usage would have been about the same with trimtab.",
    "covers_all": "That is a replay of the %(bare)s that was spent without it.",
    "covers_part": "So far the replay covers only %(replayed)s (%(share)s) of the %(bare)s that was spent without it.",
    "metered_advice": "A subscription pays for %(agents)s, so a saving there is a share of that agent's usage.",
    "unserved": "trimtab cannot be turned on for %(agents)s, so no saving is given for the %(cost)s spent there.",
}

COST_BY = {
    "day": "Cost by day",
    "week": "Cost by week",
    "month": "Cost by month",
    "project": "Cost by project",
    "model": "Cost by model",
    "agent": "Cost by agent",
    "session": "Cost by session",
}

KINDS: dict[str, str] = {
    Spent.RESULTS: "Tool results",
    Spent.REASONING: "Reasoning",
    Spent.WRITES: "Writes and edits",
    Spent.CALLS: "Other calls' arguments",
    Spent.REPLIES: "The assistant's words",
    Spent.PROMPTS: "What you typed",
    Spent.REMINDERS: "The agent's reminders",
    Spent.SUMMARIES: "Summaries, folds and receipts",
    Spent.CACHE_MISSES: "Cache misses",
    Spent.SIDE_CALLS: "Advisors, searches and side requests",
    Spent.COMPACTIONS: "Requests for a summary (estimated)",
    Spent.UNEXPLAINED: "Not in the log",
    Spent.GONE: "Sessions whose logs are gone",
    FIXED_START: "Fixed start",
    StartPart.SYSTEM_PROMPT: "System prompt",
    StartPart.TOOL_DEFINITION: "Tool definition",
    StartPart.MCP_SERVER: "MCP server",
    StartPart.RULES_FILE: "Rules file",
    StartPart.SKILLS: "List of skills",
    StartPart.SUBAGENT_LIST: "List of subagents",
    StartPart.NOT_SHOWN: "Prompt, tools and rules that the log does not show",
}

# Each has what to do, and then why.
ADVICE: dict[str, tuple[str, str]] = {
    SideFigure.LONG_CONTEXT: (
        "Compact at %(long_context)s tokens.",
        "Every request pays for the whole context again. The cost of compacting is taken off.",
    ),
    Cause.PAUSE: (
        "After a long break, start a new session, or compact before you leave.",
        "The cache had expired, and the whole context was paid for anew. Such requests: %(count)s.",
    ),
    SideFigure.LONG_CACHE: (
        "Use the one-hour cache.",
        "It outlasts your pauses of 5 to 60 minutes. Its dearer writes are taken off.",
    ),
    SideFigure.SHORT_CACHE: (
        "Use the five-minute cache.",
        "Writes to the one-hour cache cost more, and you seldom pause for 5 to 60 minutes.",
    ),
    Cause.MODEL_CHANGED: (
        "Keep to one model within a session.",
        "Changes of model, each of which loses the cache: %(count)s.",
    ),
    Cause.TOOLS_CHANGED: (
        "Connect MCP servers and switch plugins before a session starts, not during it.",
        "Requests that lost the whole cache because the tools had changed: %(count)s. %(names)s",
    ),
    Cause.SYSTEM_CHANGED: (
        "Change rules files, the output style and the agent's version between sessions, not before you resume one.",
        "Requests that lost the cache because the system prompt had changed: %(count)s.",
    ),
    Cause.PREFIX_CHANGED: (
        "Rewind less far, or start a new session instead.",
        "Changes early in the history, each of which loses the cache: %(count)s.",
    ),
    advice.LONG_OUTPUT: (
        "Cap the results of %(names)s at %(long_result)s tokens.",
        "Every later request pays for what a result holds beyond that.",
    ),
    SideFigure.LONG_RESULTS: (
        "Tell the agent to keep the results of %(names)s short.",
        "This is the cost of what they held beyond %(long_result)s tokens.",
    ),
    SideFigure.REPEATED_READS: (
        "Tell the agent not to read again what it has in view.",
        "It did so most with %(names)s.",
    ),
    SideFigure.PREMIUM_TIER: (
        "Use the standard speed where you can wait.",
        "This is what you paid on top for: %(names)s.",
    ),
    advice.UNUSED_SERVERS: (
        "Switch off the MCP servers that were never called: %(names)s.",
        "Their tools and instructions go out with every request.",
    ),
    advice.UNUSED_TOOLS: (
        "Hide the tools that were never called: %(names)s.",
        "Their definitions go out with every request.",
    ),
    advice.LONG_RULES: (
        "Shorten %(names)s by half.",
        "It goes out with every request.",
    ),
    advice.UNUSED_SKILLS: (
        "Hide the skills that the model never used: %(names)s.",
        "Their descriptions go out with every request. You can still call each by its name.",
    ),
}
# These follow the reason for one agent's advice, where its line to paste would look wrong without them.
REMARKS = {"claude-code:long_context": "Claude Code compacts 33,000 tokens below the size that is set."}
# These say where a line to paste goes.
PLACES = {
    "file": "In %(file)s",
    "settings": "In the agent's settings",
    "rules": "In the agent's rules file",
    "chat": "In the agent",
    "shell": "In your shell's profile",
    "page": "Open one of these sessions on trimtab's page, and hide them under Tools.",
}
EFFECTS = {
    "waiting": "No session has started since.",
    "only_after": "New sessions: %(sessions)s. For %(requests)s requests, what it aimed at costs %(aimed_after)s.",
    "compared": "New sessions: %(sessions)s. For %(requests)s requests, what it aimed at went from %(aimed_before)s to "
    "%(aimed_after)s, and the whole cost from %(whole_before)s to %(whole_after)s. The work has changed too.",
}

MEASURES = {
    "cost_usd": "Cost of a session",
    "requests_per_turn": "Requests per turn",
    "repeated_reads": "Repeated reads in a session",
    "compactions": "Compactions in a session",
    "errors": "Errors in a session",
}
VERDICTS = {"higher": "higher with pruning", "lower": "lower with pruning", "unclear": "no clear difference"}


def advice_values(piece: advice.Advice) -> dict[str, str]:
    """The values for the gaps in the sentences of `ADVICE`."""
    return {
        "names": piece.names,
        "count": f"{piece.count:,}",
        "long_context": f"{LONG_CONTEXT_TOKENS:,}",
        "long_result": f"{LONG_RESULT_TOKENS:,}",
    }


def advice_text(piece: advice.Advice) -> tuple[str, str]:
    action, reason = ADVICE[piece.code]
    return action % advice_values(piece), f"{reason % advice_values(piece)} {REMARKS.get(piece.key, '')}".strip()


def effect_sentence(effect: Effect) -> tuple[str, dict[str, str]]:
    """A key of `EFFECTS`, and the values for its gaps."""
    before, after = effect.before, effect.after
    if after is None:
        return "waiting", {}
    values = {"sessions": f"{after.sessions:,}", "requests": str(PER_REQUESTS)}
    values |= {"aimed_after": usd(after.aimed_at_usd), "whole_after": usd(after.whole_usd)}
    if before is None:
        return "only_after", values
    return "compared", values | {"aimed_before": usd(before.aimed_at_usd), "whole_before": usd(before.whole_usd)}
