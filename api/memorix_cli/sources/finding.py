"""Which files a command was given, and what each is."""

import os
from pathlib import Path
from typing import NoReturn

from memorix_cli import output
from memorix_cli.errors import CommandError
from memorix_cli.files import unpacked_name
from memorix_cli.sources.options import Format, Reading

_FORMATS: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".parquet": "parquet",
    ".yaml": "yaml",
    ".yml": "yaml",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
_OTHER_SHEETS = (".xls", ".xlsb", ".ods", ".numbers")


def format_of(path: Path, reading: Reading) -> Format:
    if reading.format or reading.lines:
        return reading.format or "jsonl"
    if (suffix := _suffix(path)) in _OTHER_SHEETS:
        raise CommandError(f"{path} is a kind of spreadsheet that cannot be read.", "Save it as XLSX or CSV.")
    return _FORMATS.get(suffix, "json")


def files_of(paths: list[Path], reading: Reading) -> list[Path]:
    """The files named, and those anywhere in the folders named."""
    found = []
    for path in paths:
        found += _inside(path, reading) if path.is_dir() else [path]
    return list(dict.fromkeys(found))


def _suffix(path: Path) -> str:
    return unpacked_name(path).suffix.lower()


def _inside(folder: Path, reading: Reading) -> list[Path]:
    def refuse(error: OSError) -> NoReturn:
        raise error

    found: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = filter(_is_data, folders)
        found += (Path(parent, name) for name in names if _is_data(name))
    any_name = reading.format or reading.lines
    files = sorted(each for each in found if any_name or _suffix(each) in (*_FORMATS, *_OTHER_SHEETS))
    if not files:
        raise CommandError(f"The folder {folder} has no file of a known format.", "Name one with --format.")
    if others := sorted(set(found) - set(files)):
        output.note(f"Passed over {output.counted(len(others), 'file')} such as {others[0]}.", "yellow")
    return files


def _is_data(name: str) -> bool:
    """Not hidden, Excel's lock, or the failures of an earlier landing."""
    return not (name.startswith((".", "~$")) or name.endswith(".failed.jsonl") or name == "__MACOSX")
