"""The prompt size at which DSH compacts a session by itself, worked out as DSH's `compaction-basic` does."""

from msgspec import Struct

from trimtab.formats.dsh.events import Route


class ModelPolicy(Struct, frozen=True, rename="camel"):
    """What DSH's configuration sets for one model. None leaves the general value."""

    provider: str
    model: str
    threshold_ratio: float | None = None
    headroom_tokens: int | None = None


class CompactionPolicy(Struct, frozen=True, rename="camel"):
    auto: bool = False
    threshold_ratio: float | None = None  # A compaction service other than DSH's own may have none.
    headroom_tokens: int | None = None  # DSH 0.1 has none, and there the ratio alone decides.
    model_policies: tuple[ModelPolicy, ...] = ()

    def threshold_tokens(self, route: Route) -> int | None:
        """None if DSH does not compact on this route before the provider refuses a prompt."""
        ratio, headroom = self.threshold_ratio, self.headroom_tokens
        for policy in self.model_policies:
            if (policy.provider, policy.model) == (route.provider, route.model):
                ratio = policy.threshold_ratio or ratio
                headroom = headroom if policy.headroom_tokens is None else policy.headroom_tokens
        if not self.auto or ratio is None or route.context_window is None:
            return None
        threshold = int(route.context_window * ratio)
        if headroom is not None:
            threshold = min(threshold, route.context_window - (route.max_tokens or 0) - headroom)
        return threshold if threshold > 0 else None
