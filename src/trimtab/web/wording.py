"""The English for each code that the page shows. `scripts/translations.py` collects every table here."""

from trimtab.analysis.waste import CAUSES
from trimtab.pruning.reasons import SENTENCES
from trimtab.reports.costs import wording as report_wording
from trimtab.tools.status import PHRASES

SPENT_ON, COST_BY = report_wording.KINDS, report_wording.COST_BY
ADVICE_ACTIONS = {code: action for code, (action, _) in report_wording.ADVICE.items()}
ADVICE_REASONS = {code: reason for code, (_, reason) in report_wording.ADVICE.items()}
ADVICE_REMARKS = report_wording.REMARKS
HEADLINE, PASTE_PLACES, EFFECTS = report_wording.HEADLINE, report_wording.PLACES, report_wording.EFFECTS
PRUNING_REASONS = SENTENCES
COMMAND_PHRASES = PHRASES  # DSH's /trimtab command shares the page's translations.
MISS_CAUSES = {cause.value: phrase for cause, phrase in CAUSES.items()}

# The page's script fills in the braces from a notice's `params`.
NOTICES = {
    "replaced": "Changed, as a preview.",
    "replaced_queued": "The change goes to the model with its next request.",
    "replaced_system": "The system prompt is overridden, as a preview.",
    "deleted": "Deleted, as a preview. Segments hidden: {count}.",
    "deleted_queued": "The deletion takes effect with the model's next request.",
    "rolled_back": "Rolled back, as a preview. Segments hidden: {count}.",
    "rollback_queued": "The rollback takes effect with the model's next request. Segments hidden: {count}.",
    "restored": "The snapshot is restored, as a preview.",
    "reset": "Previews, waiting edits and snapshots are dropped.",
    "undone": "Undone.",
    "undone_queued": "The undo takes effect with the model's next request.",
    "unchanged": "The text is the same, so nothing was done.",
    "reverted": "The original is back.",
    "revert_queued": "The original returns with the model's next request.",
    "override_set": "The verdict is set.",
    "override_cleared": "The verdict is automatic again.",
    "realtime_on": "Edits now go to the model.",
    "realtime_on_queued": "Edits now go to the model. Previews queued: {count}.",
    "realtime_off": "New edits are previews.",
    "snapshot_taken": "The snapshot is taken.",
    "pinned": "Pinned. Pruning will cut nothing more from it.",
    "unpinned": "Unpinned.",
    "bring_back_queued": "The original is pinned, and returns with the model's next request.",
    "prune_queued": "A batch will be made at the next step.",
    "paused": "Pruning is paused.",
    "resumed": "Pruning is on again.",
    "nothing_to_undo": "There is nothing to undo.",
    "nothing_to_revert": "This segment has not been edited.",
    "undo_unavailable": "An applied edit can be taken back only while its session is live.",
    "session_not_live": "trimtab only views this session, so only this page can change.",
    "branch_left": "The agent has left this branch, so that reaches the model only if the agent comes back.",
    "segment_not_found": "There is no such segment.",
    "segment_gone": "That segment has left the context.",
    "empty_content": "The text may not be empty. Delete the segment instead.",
    "protected_segment": "This segment is protected.",
    "nothing_to_delete": "That segment is hidden already.",
    "behind_fold": (
        "A fold holds that segment, and DSH can open a fold for an edit only with keep_roles. "
        "You can redact text in it, revert an earlier edit, or delete the whole fold."
    ),
    "cannot_delete_system": "The system prompt, the host's own messages and placeholders cannot be deleted.",
    "cannot_delete_current_user": "Your latest message cannot be deleted.",
    "invalid_turn": "The session cannot be rolled back to that segment.",
    "snapshot_not_found": "There is no such snapshot.",
    "invalid_effectiveness": "That is not a verdict.",
    "unbalanced_edit": "That would part a tool call from its result.",
    "tool_result_changed": "The result changed after you edited it.",
    "would_not_fit": "That would not fit the model's window. Bring back a smaller part, such as one turn.",
    "nothing_to_bring_back": "This segment is whole already.",
    "stale_version": "The edits changed just now, so nothing was done. Look again, then repeat it.",
    "store_unavailable": "The store cannot be used, so nothing was changed.",
    "prompt_fixed": "This agent preset does not let its system prompt be replaced.",
    "redacted": "The text is redacted in all your sessions, past and future. Segments that held it here: {count}.",
    "redacted_already": "That text is redacted already.",
    "redaction_too_short": "A text of fewer than 8 characters cannot be redacted safely.",
    "redaction_too_long": "A text of more than 20,000 characters cannot be redacted. Delete its segment instead.",
    "redaction_of_marker": "That text overlaps the marker [redacted]. Redact the parts around the marker instead.",
    "tools_hidden": "Hidden, starting with a new conversation or a cold cache.",
    "tools_shown": "Shown again, starting with the next request.",
    "tool_not_found": "This session has no such tool.",
    "tools_fixed": "Tools can be hidden only in a session that runs through the proxy.",
    "unknown_op": "This trimtab does not know that operation.",
}

# These codes do not say whether the edit is a preview. While Apply for real is on, they are worded as follows.
REAL_NOTICES = {
    "replaced_system": "The new system prompt goes to the model with its next request.",
    "restored": "The snapshot takes effect with the model's next request.",
}

# Outside English, these stand in for the server's own message about an address. The key is the HTTP status.
FAILURES = {
    "400": "This address is not valid.",
    "404": "There is no such session, request or page.",
}

PROBLEMS = {
    "store_unavailable": "The store cannot be used. The agent goes on, but new edits cannot be saved.",
    "store_replaced": "The store was removed or replaced while trimtab ran.",
    "text_may_remain": "The text is redacted, but a copy of it may remain in the store's files.",
    "files_hold_text": "The text is redacted, but the agent's own files still hold it. trimtab redact lists them all.",
    "pruning_refused": "A pruning batch failed the safety check, and was dropped.",
    "heartbeat_failed": "The heartbeat file cannot be written.",
    "judge_failed": "The remote judge failed, so the local judge answers.",
    "unknown_format": "This log's format is unknown. trimtab shows what it can, and changes nothing.",
    "plugin_restarted": "trimtab stopped and was started again. The agent went on without it meanwhile.",
    "plugin_outdated": (
        "DSH runs an older copy of the plugin, which lets removed text into the log upload. "
        "Run trimtab dsh install, and start DSH again."
    ),
    "edit_late": "An edit was not ready in time, so one request went out without it.",
    "roles_not_kept": "An edit could not keep its roles safely, so it went to the model as a quoted user message.",
    "summary_discarded": (
        "A summary was discarded, because you edited the context while it was being written. Compact again to get one."
    ),
    "bad_settings": "The settings are not valid.",
    "damaged_lines": "Some lines of this log are damaged and were skipped.",
    "unknown_rows": "This log has rows of a type that trimtab does not know.",
    "log_unreadable": "The log can no longer be read; this is its last state.",
    "server_history": (
        "The provider holds this conversation's history (previous_response_id), "
        "so trimtab can neither prune nor edit it."
    ),
    "provider_refused": "The provider refused a pruned request, so it was sent again without the new pruning.",
    "edit_refused": (
        "The provider refused a request that carries your edit. "
        "Nothing that you removed was sent again; undo the edit to go on."
    ),
    "history_outgrows": (
        "The agent's own history is outgrowing the window. Compact it under trimtab before you resume without trimtab."
    ),
    "prompt_changed": (
        "The agent has changed lines of its system prompt that your override replaces. The model does not see these:"
    ),
    "proxy_failed": "trimtab failed on a request.",
    "replay_failed": "The simulated replay failed.",
}

REMARKS = frozenset({"damaged_lines", "unknown_rows", "roles_not_kept"})  # These do not stay on top.

ROLES = {"system": "System", "user": "User", "assistant": "Assistant", "tool": "Tool result"}

SOURCES = {
    "prompt": "System prompt",
    "person": "User",
    "model": "Assistant",
    "tool": "Tool result",
    "injected": "Injected",
    "summary": "Summary",
    "receipt": "Receipt",
    "fold": "Fold",
    "placeholder": "Placeholder",
    "quote": "Quoted",
}

LIMIT_SOURCES = {
    "setting": "from your settings",
    "refusal": "learned when the provider refused a longer prompt",
    "accepted": "learned when the provider accepted a prompt this long",
    "server": "stated by the model's server",
    "client": "stated by the agent",
    "compaction": "learned when the agent compacted",
    "table": "from the table of models",
    "family": "assumed from a related model",
}

CARRIED = {"person": "A person's message", "rules": "A folder's rules", "reminder": "A reminder from the agent"}

PARTS = {
    "fixed": "Fixed start",
    "system": "System prompt",
    "tools": "Tool definitions",
    "injected": "Injected",
    "summaries": "Summaries",
    "user": "User",
    "assistant": "Assistant",
    "reasoning": "Reasoning",
    "results": "Other results",
    "gap": "Not in the log",
}

VERDICTS = {"effective": "effective", "redundant": "redundant", "stale": "stale", "injected": "injected"}
STATES = {"pinned": "pinned", "edited": "edited", "pruned": "pruned"}

VERDICT_REASONS = {
    "system_inject": "The host put it here.",
    "manual_override": "A person set this verdict.",
    "user_input": "It is user input.",
    "model_output": "The model wrote it.",
    "recent_tool": "It is among the last six segments.",
    "similar": "A later segment is nearly the same.",
    "old_tool": "It is an older tool result.",
}

CACHE = {"hit": "cached", "miss": "not cached"}
STAGES = {
    "previewed": "preview",
    "queued": "pending",
    "sent": "pending",
    "applied": "applied",
    "lapsed": "out of context",
}

EDITS = {
    "replace": "edited",
    "prompt": "overridden",
    "delete": "deleted",
    "rollback": "rolled back",
    "bring_back": "brought back",
    "undo": "undone",
    "restore": "restored",
    "revert": "reverted",
}

CHANGES = {
    "edit": "Edit",
    "delete": "Deletion",
    "rollback": "Rollback",
    "undo": "Undo",
    "bring_back": "Bring back",
    "trim": "Trim",
    "receipt": "Receipt",
    "spent_write": "Spent write",
    "fold": "Fold",
    "unfold": "Fold opened for an edit",
    "old_reasoning": "Old reasoning",
    "old_image": "Old image",
    "old_reminder": "Old reminder",
    "reread": "File read again",
    "compaction": "Compaction by the host",
    "host": "Change by the host",
}

EVENTS = {"pruning": "Pruning", "manual": "Edit", "compaction": "Compaction", "simulated": "Simulated rewrite"}
TABS = {"context": "Segments", "pruning": "Pruning", "waste": "Waste", "tools": "Tools", "history": "History"}
AGENTS = {"sample": "sample (made-up story and usage)"}
FIGURES = {"cost": "By cost", "saved": "Saved by pruning", "would_save": "Pruning would save", "file": "File"}
HIT_KINDS = {kind: kind for kind in ("prompt", "reply", "reasoning", "call", "result", "summary", "reminder")}
HIT_KINDS["prompt"] = "typed"  # Elsewhere on the page a prompt is all that a request sends.
MONTHS = {str(at): name for at, name in enumerate("Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(), 1)}  # noqa: SIM905
JUDGES = {"local": "local judge", "jev": "Jev"}
