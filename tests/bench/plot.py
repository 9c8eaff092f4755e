"""Draws the saved output of `bench.py workloads`: each time beside its baseline and its floor.

Needs matplotlib.
"""

import argparse
from itertools import dropwhile, takewhile
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

# The column of the table, its name in the legend, and its marker and colour.
SERIES = [
    ("Floor", "hardware floor", "|", "black"),
    ("gpuem", "gpuem", "o", "tab:blue"),
    ("Baseline", "PyTorch", "s", "tab:orange"),
]


def read_workloads(text: str) -> list[dict[str, str]]:
    """The rows of the table that did not fail, by column."""
    lines = text.partition("## Workloads")[2].splitlines()
    table = takewhile(
        lambda x: x.startswith("|"), dropwhile(lambda x: not x.startswith("|"), lines)
    )
    cells = [[cell.strip() for cell in line.strip("|").split("|")] for line in table]
    rows = [dict(zip(cells[0], row, strict=True)) for row in cells[2:]]
    return [row for row in rows if row["gpuem"]]


def milliseconds(cell: str) -> float:
    """Of two floors, the lower: the one in brackets."""
    return float(cell.split()[-1].strip("()"))


def draw(rows: list[dict[str, str]]) -> Figure:
    figure = Figure(figsize=(7, 1.1 + 0.28 * len(rows)), layout="constrained")
    axes, names = figure.subplots(), [row["Name"] for row in rows]
    times = {column: [milliseconds(row[column]) for row in rows] for column, *_ in SERIES}
    axes.hlines(names, times["Floor"], times["Baseline"], color="0.85")
    for column, label, marker, colour in SERIES:
        axes.plot(times[column], names, marker, color=colour, label=label, markeredgewidth=1.5)
    for row, baseline in zip(rows, times["Baseline"], strict=True):
        ratio, place = f"{row['Ratio']}\N{MULTIPLICATION SIGN}", (baseline, row["Name"])
        axes.annotate(ratio, place, (8, 0), textcoords="offset points", va="center")
    axes.set(xscale="log", xlabel="milliseconds for one EM iteration", ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(SERIES), frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="what bench.py printed")
    parser.add_argument("svg", type=Path, help="the picture to write")
    options = parser.parse_args()
    rows = read_workloads(options.table.read_text())
    if not rows:
        parser.error(f"{options.table} has no measured rows under the heading '## Workloads'")
    # Text stays text, and the same table gives the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gpuem"}):
        draw(rows).savefig(options.svg, metadata={"Date": None})


if __name__ == "__main__":
    main()
