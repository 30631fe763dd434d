"""Draws docs/charts from the rows that the last runs of the benchmarks kept in build/results."""

import argparse
import json
import math
import textwrap
from pathlib import Path
from typing import Any

from matplotlib import rcParams
from matplotlib.figure import Figure

from report import RESULTS

CHARTS = Path(__file__).resolve().parents[1] / "docs/charts"
# By the script that measured them.
NAMES = {"measure": "one-machine", "peers": "kubernetes"}
COLUMNS = 2
OURS, THEIRS = "#c2571a", "#8a939c"


def label(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def draw_row(axes: Any, row: Any) -> None:
    figures = {"Sandbar": row["ours"], **row["baselines"]}
    reach = max(max(figure["p50"], figure["p99"] or 0) for figure in figures.values())
    for place, (name, figure) in enumerate(figures.items()):
        p50, p99 = figure["p50"], figure["p99"] or figure["p50"]
        axes.barh(name, p50, color=THEIRS if place else OURS, height=0.7)
        axes.plot([p50, p99], [place, place], color="black", linewidth=0.8)
        text = label(p50) if figure["p99"] is None else f"{label(p50)} / {label(p99)}"
        axes.text(max(p50, p99) + reach * 0.02, place, text, va="center")
    title = textwrap.fill(f"{row['work']} ({row['unit']})", 48)
    axes.set_title(title, loc="left", fontsize=9, fontweight="bold")
    axes.set(xlim=(0, reach * 1.45), ylim=(max(len(figures), 3) - 0.5, -0.5), xticks=[])
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def draw(rows: list[Any], path: Path) -> None:
    lines = math.ceil(len(rows) / COLUMNS)
    chart = Figure(figsize=(5.2 * COLUMNS, 1.15 * lines + 0.3), layout="constrained")
    for number, row in enumerate(rows, 1):
        draw_row(chart.add_subplot(lines, COLUMNS, number), row)
    chart.supxlabel("Bars are p50, and lines reach to p99.", fontsize=9)
    chart.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    rcParams.update({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "sandbar"})
    CHARTS.mkdir(exist_ok=True)
    for script, name in NAMES.items():
        kept = sorted((RESULTS / script).glob("*.json"), key=lambda path: path.stat().st_mtime_ns)
        rows = [json.loads(path.read_text()) for path in kept]
        if compared := [row for row in rows if row["baselines"] and row["targets"]]:
            draw(compared, CHARTS / f"{name}.svg")
            print(f"Drew docs/charts/{name}.svg")


if __name__ == "__main__":
    main()
