"""Which faults strike which deployment, and how often."""

from collections.abc import Callable
from typing import NamedTuple

from faults.deployments import embedded, replicated, sharded
from faults.strikes import Strike

LONG = 16
"""Outlasts an idle transaction (4 s), a duty's lease and retries (10 s), and a caller's wait (13 s)."""
LONGEST = 33
"""Also outlasts the driver's socket timeout (30 s)."""


class Dose(NamedTuple):
    fault: Callable[[Strike], None]
    short: int
    """How many last two seconds at most, or until an election."""
    long: tuple[float, ...] = ()
    """The seconds of each of the others."""


DEPLOYMENTS = {each.__name__: each for each in (embedded, replicated, sharded)}
SCENARIOS = {
    "embedded": [Dose(Strike.kill_worker, 6), Dose(Strike.kill_mongod, 4, (LONG,))],
    "replicated": [
        Dose(Strike.cut_worker, 26, (LONG,)),
        Dose(Strike.delay_worker, 26, (LONG, LONGEST)),
        Dose(Strike.pause_worker, 26, (LONG,)),
        Dose(Strike.pause_carrier, 0, (LONG, LONG)),
        Dose(Strike.lose_replies, 32, (LONG,)),
        Dose(Strike.cut_primary, 14, (LONG,)),
        Dose(Strike.delay_primary, 10, (LONG,)),
        Dose(Strike.split_brain, 6),
        Dose(Strike.kill_primary, 3, (LONG,)),
        Dose(Strike.kill_worker, 3),
        Dose(Strike.kill_carrier, 2),
    ],
    "sharded": [
        Dose(Strike.kill_in_move, 5),
        Dose(Strike.cut_in_move, 5),
        Dose(Strike.delay_shards, 5),
        Dose(Strike.cut_shard, 2, (LONG, LONG)),
        Dose(Strike.cut_worker, 4),
        Dose(Strike.delay_worker, 4),
        Dose(Strike.pause_worker, 4),
        Dose(Strike.pause_carrier, 0, (LONG,)),
        Dose(Strike.lose_replies, 6),
        Dose(Strike.kill_router, 1),
    ],
}
