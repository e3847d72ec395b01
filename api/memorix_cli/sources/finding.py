"""Which files a command was given, and what each is."""

import os
from pathlib import Path
from stat import S_ISDIR
from typing import NoReturn

from memorix_cli import output
from memorix_cli.errors import CommandError
from memorix_cli.files import STANDARD_INPUT, unpacked_name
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
        is_folder = path != STANDARD_INPUT and S_ISDIR(path.stat().st_mode)  # a mistyped name stops here
        found += _inside(path, reading) if is_folder else [path]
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
