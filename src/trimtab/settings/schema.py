from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

from msgspec import Meta, field, structs

from trimtab.settings.models import ModelSettings
from trimtab.settings.pruning import PruningSettings


class Settings(PruningSettings, frozen=True, kw_only=True):
    apply_for_real: Annotated[bool, Meta(description="Start each session with edits going to the model.")] = False
    keep_roles: Annotated[
        bool, Meta(description="In DSH, log the tail again so that an assistant edit or an undo keeps its roles.")
    ] = False
    token: Annotated[str, Meta(description="The page's access token outside DSH. Empty means a random one.")] = ""

    window: Annotated[int | None, Meta(description="Tokens that a prompt may hold. Unset: it is learned.")] = None
    input_price: Annotated[float | None, Meta(description="US dollars per million uncached input tokens.")] = None
    output_price: Annotated[float | None, Meta(description="US dollars per million output tokens.")] = None
    cache_hit: Annotated[float | None, Meta(description="Price of a cache hit, as a multiple of the input price.")] = (
        None
    )
    cache_write: Annotated[
        float | None, Meta(description="Price of a cache write, as a multiple of the input price.")
    ] = None
    cache_ttl_s: Annotated[float | None, Meta(description="Seconds for which an unused cache lasts.")] = None

    models: Annotated[
        dict[str, ModelSettings],
        Meta(description="Settings by a model's name or pattern: `model`, `window`, `soft_limit` and the prices."),
    ] = field(default_factory=dict)
    keep_days: Annotated[
        float | None, Meta(description="Remove a stored session after this many days without use. Unset: never.")
    ] = None
    holdout: Annotated[
        str,
        Meta(
            pattern=r"^(100|\d\d?(\.\d+)?) ?%$",
            description="The share of conversations that is never pruned, for `report` to compare with the rest.",
        ),
    ] = "0%"
    judge: Annotated[
        Literal["local", "jev"], Meta(description="Who scores results. `jev` sends excerpts to a remote service.")
    ] = "local"
    jev_api_key: Annotated[str, Meta(description="Jev's key. Empty means the variable TYPESAFE_API_KEY.")] = ""
    jev_model: Annotated[str, Meta(min_length=1, description="Jev's model.")] = "jev-1.13.0"
    jev_base_url: Annotated[
        str, Meta(pattern="^https?://.", description="The root address of Jev, or of a compatible server.")
    ] = "https://api.typesafe.ai"
    jev_timeout_ms: Annotated[int, Meta(gt=0, description="How long one request to Jev may take.")] = 60_000
    jev_max_retries: Annotated[int, Meta(ge=0, description="Retries after a timeout, a 429 or a 5xx.")] = 2
    jev_retry_base_ms: Annotated[int, Meta(ge=0, description="The first retry's delay. Each later one doubles.")] = 300
    jev_max_state_tokens: Annotated[int, Meta(ge=500, description="The most history in one request to Jev.")] = 25_000
    jev_max_request_tokens: Annotated[
        int, Meta(ge=1000, description="The most history and questions together in one request to Jev.")
    ] = 30_000
    jev_text_head_chars: Annotated[int, Meta(ge=0, description="Jev sees this much of a message's start.")] = 400
    jev_text_tail_chars: Annotated[int, Meta(ge=0, description="Jev sees this much of a message's end.")] = 150
    jev_input_chars: Annotated[int, Meta(ge=0, description="Jev sees this much of a call's arguments.")] = 300
    jev_excerpt_chars: Annotated[int, Meta(ge=0, description="Jev sees this much of a result.")] = 240
    jev_tools: Annotated[bool, Meta(description="In DSH, give the model dsh-jev-prune's five `jev_*` tools.")] = False
    heartbeat_file: Annotated[str, Meta(description="In DSH, write pruning's status here as JSON at each step.")] = ""

    def __post_init__(self) -> None:
        # msgspec cannot put a bound on an optional number.
        for name in ("input_price", "output_price", "cache_hit", "cache_write", "cache_ttl_s"):
            if not 0 <= (getattr(self, name) or 0) < float("inf"):
                raise ValueError(f"`{name}` must be a number from 0 up")
        if self.window is not None and self.window <= 0:
            raise ValueError("`window` must be above 0")
        if self.keep_days is not None and not self.keep_days > 0:
            raise ValueError("`keep_days` must be above 0")

    @property
    def holdout_share(self) -> float:
        return float(self.holdout.removesuffix("%")) / 100

    def model_behind(self, name: str | None) -> str | None:
        """The model that an alias stands for. Any other name stands for itself."""
        return self._entry_for(name).model or name

    def for_model(self, name: str | None) -> Self:
        """These settings, with those that `models` gives for a name in their place."""
        overrides = self._entry_for(name).overrides() if self.models else None
        return structs.replace(self, **overrides) if overrides else self

    def _entry_for(self, name: str | None) -> ModelSettings:
        """The name itself wins over a pattern, and an earlier pattern over a later one."""
        entries = {pattern.lower(): entry for pattern, entry in self.models.items()}
        name = (name or "").lower()
        matching = (entry for pattern, entry in entries.items() if fnmatchcase(name, pattern))
        return entries.get(name) or next(matching, _NO_ENTRY)


_NO_ENTRY = ModelSettings()
