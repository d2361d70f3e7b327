"""Every code that pruning gives as a reason, with its sentence."""

# Why a batch is due, or why none is: `Plan.reason`.
SCHEDULE = {
    "forced": "A batch was asked for.",
    "cache_cold": "The cache has expired, so a rewrite costs nothing extra.",
    "pays": "The expected saving outweighs the lost cache.",
    "turn_ended": "A turn has ended, and folding the finished turns saves more than the lost cache.",
    "over_limit": "The prompt is above the soft limit.",
    "over_window": "The prompt would not fit the window, or the agent would compact it.",
    "turn_running": "A cut now would cost the running turn its reasoning, so it waits for the turn's end.",
    "agent_compacts": "The agent is about to compact, and no batch would be deep or cheap enough to take its place.",
    "would_not_pay": "A rewrite now would cost more in lost cache than it is likely to save.",
    "window_unknown": "The window is unknown, so only a rewrite that pays is made, and none does now.",
    "too_soon": "The last rewrite was only a few steps ago.",
    "frees_too_little": "The prompt is above the soft limit, but a batch would not free enough to last.",
    "nothing_to_prune": "Nothing is left that pruning may cut.",
    "reread": "The agent said that a file is unchanged, so the text that was cut from it comes back.",
    "too_early": "Nothing is old and large enough to be cut yet.",
    "window_unconfirmed": "The newest result may not fit, but only a table says so, and it is sent whole.",
    "dry_run": "The setting dry_run is on, so batches are only planned.",
    "held_out": "This conversation is in the holdout group, which is never pruned.",
    "disabled": "Pruning is switched off.",
    "paused": "Pruning is paused for this session.",
    "not_live": "This session is only being viewed.",
}

# Why a result is kept or cut: `Assessment.reason`.
RESULT = {
    "pinned": "It is pinned, or a person wrote it.",
    "recent": "It is among the newest results.",
    "restored": "The model has just asked to have it back.",
    "instructions": "It holds instructions or a person's answer.",
    "being_edited": "It is the latest read of a file that is being edited.",
    "never_prune": "Its tool is in never_prune_tools.",
    "unknown_call": "Its call is not in the history.",
    "small": "It is too short to be worth a marker.",
    "needed": "Most of its lines are likely to be needed.",
    "duplicate": "A later result is identical.",
    "superseded": "Later output repeats nearly all of it.",
    "low_value": "Only some of its lines are likely to be needed.",
    "finished_read": "It is an old read with nothing that is likely to be needed.",
    "old_image": "Later images have replaced its image.",
    "read_again": "The model has just read this file again.",
    "host_shortened": "The host has shortened it.",
}

# Why a result does not go into a receipt: `Assessment.receipt_blocker`.
RECEIPT = {
    "receipts_off": "Receipts are switched off.",
    "protected": "It must stay whole.",
    "recent_step": "Its step is among the newest.",
    "tool_denied": "Its tool is in never_compact_tools.",
    "tool_not_allowed": "Its tool is not in compact_tools.",
    "has_effect": "Its call may have changed something.",
    "evidence": "It reports an error or holds an evidence word.",
    "carries_text": "It carries a person's message, a folder's rules or a read that came back.",
    "other_blocks": "It holds more than text.",
    "long_step": "The assistant said or reasoned too much in its step.",
    "ranked_high": "It ranks too high on need or effect.",
    "too_little_output": "A receipt would save too little.",
}

SENTENCES = SCHEDULE | RESULT | RECEIPT
