"""LangGraph's long-term memory, kept in a Memorix service. It needs the extra `langgraph`."""

from memorix_client.langgraph.store import MemorixStore

__all__ = ["MemorixStore"]
