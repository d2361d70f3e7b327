"""trimtab for the LiteLLM proxy. In its config, add `trimtab.litellm.callback` to `litellm_settings.callbacks`."""

from trimtab.hosts.litellm.callback import TrimtabCallback

__all__ = ["callback"]

callback = TrimtabCallback()
