"""trimtab for LangChain's agents. It needs the package `langchain`."""

from trimtab.hosts.frameworks.langchain import TrimtabMiddleware

__all__ = ["TrimtabMiddleware"]
