"""The driver's errors as the service's, and how long a database call may take."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from pymongo.errors import ConnectionFailure, ExecutionTimeout, OperationFailure, PyMongoError

from memorix_data.errors import Code, MemorixError
from memorix_data.storage.refusals import refusal_of

READ_SECONDS = 10
"""MongoDB stops a read after this long."""
PATIENCE_SECONDS = 13
"""A caller hears of an unreachable database after this long at most."""

_OUT_OF_MEMORY = {146, 292, 10334}  # a stage or a result outgrew MongoDB's own limits
# Elections, shutdowns, stale routing and timed-out locks, which MongoDB reports as failed operations.
_PASSING = {6, 7, 24, 64, 89, 91, 133, 134, 175, 189, 202, 215, 246, 262, 9001}
_PASSING |= {10107, 11600, 11602, 13388, 13435, 13436}
_PASSING |= {211}  # a server that has just restarted has yet to load the keys that sign cluster times
_PASSING |= {187}  # no majority confirmed a read


def is_outage(error: BaseException) -> bool:
    """Whether the database is out of reach, as opposed to refusing this one request."""
    if isinstance(error, ConnectionFailure | TimeoutError):
        return True
    return isinstance(error, OperationFailure) and error.code in _PASSING


def unavailable() -> MemorixError:
    return MemorixError(Code.STORAGE_UNAVAILABLE, "The database is out of reach.")


def too_expensive(limit: str = f"time limit of {READ_SECONDS} s") -> MemorixError:
    return MemorixError(Code.QUERY_TOO_EXPENSIVE, f"The read passed its {limit}.")


@contextmanager
def translated() -> Iterator[None]:
    """Turn the driver's errors into the service's. Any other failure is a bug, and stays one."""
    try:
        yield
    except ExecutionTimeout as error:
        raise too_expensive() from error
    except (PyMongoError, TimeoutError) as error:
        if is_outage(error):
            raise unavailable() from error
        if isinstance(error, OperationFailure) and error.code in _OUT_OF_MEMORY:
            raise too_expensive("memory limit") from error
        if refusal := refusal_of(error):
            raise refusal from error
        raise


@asynccontextmanager
async def patiently() -> AsyncIterator[None]:
    """Run database calls with their errors translated, and give up on a database that does not answer."""
    with translated():
        async with asyncio.timeout(PATIENCE_SECONDS):
            yield
