"""Which limit on the prompt's size is in force, and where it came from, as a sentence for the terminal."""

from trimtab.context.prices import LimitSource, Model

SOURCES = {
    LimitSource.SETTING: "from your settings",
    LimitSource.REFUSAL: "learned from the provider's refusal of a longer prompt",
    LimitSource.ACCEPTED: "a guess, since the provider accepted more than the table of models allows",
    LimitSource.SERVER: "as the model's server states it",
    LimitSource.CLIENT: "from the agent's request and settings",
    LimitSource.COMPACTION: "as it was seen to do",
    LimitSource.TABLE: "from the table of models",
    LimitSource.FAMILY: "taken from a related model",
}


def limit_sentence(model: Model) -> str:
    name = model.name or "this model"
    if model.limit_tokens is None or model.limit_source is None:
        return (
            f"The window of {name} is not known until the provider refuses a prompt, or the setting `models` gives it."
        )
    what = "the window" if model.limit_tokens == model.window_tokens else "where the agent compacts"
    return f"The limit for {name} is {model.limit_tokens:,} tokens: {what}, {SOURCES[model.limit_source]}."
