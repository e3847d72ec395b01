"""The manual's pages, and their examples."""

import re

from tests.shared import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
TEXTS = {page.stem: page.read_text(encoding="utf-8") for page in PAGES}
MANUAL = "\n".join(TEXTS.values())


def examples(text, *languages):
    """The fenced blocks in these languages, as (language, code), in order."""
    return [each for each in re.findall(r"(?s)```(\w+)\n(.*?)```", text) if each[0] in languages]


def rows(page, first_heading):
    """The cells of the page's table whose first column has that heading."""
    table = TEXTS[page].partition(f"\n| {first_heading} |")[2].partition("\n\n")[0]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]


def named(page, first_heading, column=0):
    """What stands in backticks in one column of that table."""
    return {name for row in rows(page, first_heading) for name in re.findall(r"`(.*?)`", row[column])}
