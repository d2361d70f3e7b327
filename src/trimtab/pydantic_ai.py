"""trimtab for Pydantic AI. It needs the package `pydantic-ai`."""

from trimtab.hosts.frameworks.pydantic_ai import TrimtabCapability

__all__ = ["TrimtabCapability"]
