"""Parquet, a batch at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Any

from memorix_cli.errors import CommandError, needs_extra
from memorix_cli.sources.dates import read_date
from memorix_cli.sources.grid import Grid, Row
from memorix_cli.sources.options import Reading
from memorix_cli.sources.unpacking import MIB, check_unpacked

_BATCH = 1000


def parquet_grid(raw: BufferedReader, path: Path, reading: Reading) -> Grid:
    with needs_extra("Parquet"):
        from pyarrow.parquet import ParquetFile

    with _readable(path):
        file = ParquetFile(raw, buffer_size=MIB, pre_buffer=False)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_unpacked(sum(each.total_byte_size for each in groups), path, reading)
        return Grid(str(path), _rows(file, path), "row", names=file.schema_arrow.names)


def _rows(file: Any, path: Path) -> Iterator[Row]:
    number = 0
    with _readable(path):
        for batch in file.iter_batches(_BATCH):
            for cells in zip(*map(_cells, batch.columns), strict=True):
                yield (number := number + 1), list(cells)


def _cells(column: Any) -> list[Any]:
    import pyarrow

    if pyarrow.types.is_timestamp(column.type) and column.type.unit == "ns":
        try:
            column = column.cast(pyarrow.timestamp("us", column.type.tz))
        except pyarrow.ArrowInvalid:  # Python's times have no nanoseconds
            return [
                read_date(each, True) if each else "" for each in column.cast(pyarrow.string()).to_pylist()
            ]
    elif pyarrow.types.is_float32(column.type):  # or 0.1 would be 0.10000000149
        column = column.cast(pyarrow.string()).cast(pyarrow.float64())
    # NaN, which alone differs from itself, is how data frames say that a number is missing.
    return [
        "" if each is None or each != each else each for each in column.to_pylist(maps_as_pydicts="strict")
    ]


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    from pyarrow import ArrowException

    try:
        yield
    except (ArrowException, OSError, ValueError, OverflowError, KeyError) as error:
        raise CommandError(f"{path} cannot be read as Parquet: {str(error)[:200].rstrip('.')}.") from None
