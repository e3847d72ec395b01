"""Who is asking, and for which tenant."""

import re
from dataclasses import dataclass
from enum import StrEnum

from memorix_data.errors import Code, MemorixError

DEFAULT_ORG = "default"
ANONYMOUS = "anonymous"
LONGEST_CALLER = 256
_ORG = re.compile(r"[a-z0-9][a-z0-9._-]{0,42}")


class Grant(StrEnum):
    """What a key may do. `ADMIN` belongs to the admin key, and to everyone in open mode."""

    READ = "read"
    WRITE = "write"
    METADATA = "metadata"
    PURGE = "purge"
    ADMIN = "admin"


EVERY_GRANT = frozenset(Grant)


def checked_org(org: str) -> str:
    if not _ORG.fullmatch(org):
        raise MemorixError(Code.ROUTE_UNSAFE_ORG, f"{org[:80]!r} cannot name an org.")
    return org


@dataclass(frozen=True, slots=True)
class Scope:
    """The tenant and the caller of one request. Every service method takes one, and checks its grants."""

    org: str = DEFAULT_ORG
    caller: str = ANONYMOUS
    agent_ids: tuple[str, ...] | None = None
    """The agents whose types the caller sees; None for every installed agent."""
    grants: frozenset[Grant] = frozenset()
    own_agents: frozenset[str] | None = None
    """The agents whose packs the caller may change; None for all."""
    key_id: str | None = None
    """The key that the request came with; None for the admin's, and in open mode."""

    def __post_init__(self) -> None:
        checked_org(self.org)
        if len(self.caller) > LONGEST_CALLER:
            raise MemorixError(Code.BAD_REQUEST, f"A caller's name has at most {LONGEST_CALLER} characters.")

    def require(self, grant: Grant) -> None:
        if grant not in self.grants:
            raise MemorixError(Code.FORBIDDEN, f"This key lacks the '{grant}' scope.")

    def require_org(self, org: str) -> None:
        """For a request that names an org somewhere other than its header."""
        if org != self.org and Grant.ADMIN not in self.grants:
            raise MemorixError(Code.FORBIDDEN, f"This key is for the org {self.org!r}.")

    def require_agent(self, agent_id: str) -> None:
        if self.own_agents is not None and agent_id not in self.own_agents:
            raise MemorixError(Code.FORBIDDEN, f"This key may not change the pack of agent {agent_id!r}.")
