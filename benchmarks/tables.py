"""Figures as markdown tables."""

from benchmarks.load import Figures


def table(*rows: list[str]) -> None:
    header, *body = rows
    print(
        "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *body]),
        end="\n\n",
        flush=True,
    )


def ratios(figures: dict[str, Figures], *pairs: tuple[str, str]) -> None:
    table(
        ["Work", "Per second (p50 / p99 ms)", "Against", "Per second (p50 / p99 ms)", "Ratio"],
        *(
            [a, str(figures[a]), b, str(figures[b]), f"{figures[a].rate / figures[b].rate:.2f}×"]
            for a, b in pairs
        ),
    )
