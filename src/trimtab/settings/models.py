from typing import Annotated

from msgspec import Meta, Struct

from trimtab.settings.limit import Limit

Price = Annotated[float, Meta(ge=0, le=1e9)]


class ModelSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Settings for the models whose name matches one pattern. All but `model` override the setting of that name."""

    model: Annotated[str, Meta(min_length=1)] | None = None  # An alias stands for this model.
    window: Annotated[int, Meta(gt=0)] | None = None
    soft_limit: str | int | float | None = None
    input_price: Price | None = None
    output_price: Price | None = None
    cache_hit: Price | None = None
    cache_write: Price | None = None
    cache_ttl_s: Price | None = None

    def __post_init__(self) -> None:
        self.overrides()  # A bad limit is refused when the settings are loaded.

    def overrides(self) -> dict[str, object]:
        given = {name: getattr(self, name) for name in self.__struct_fields__ if getattr(self, name) is not None}
        given.pop("model", None)
        return given | ({} if self.soft_limit is None else {"soft_limit": Limit.parse(self.soft_limit)})
