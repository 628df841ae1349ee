#!/usr/bin/python3
"""Draws the benchmark's --json files as an SVG bar chart of events per second, on standard output.

Each engine is shown at its best tuning, as in the benchmark's table. Where files share a workload and an engine, the
last file wins.
"""

import argparse
import json
import statistics
import sys
from collections import defaultdict
from html import escape
from pathlib import Path
from typing import Any

NAMES = {"cdcjoin": "cdcjoin", "flink-rocksdb": "Flink, RocksDB", "flink-heap": "Flink, heap",
         "streams": "Kafka Streams", "copy": "Plain copy (no join)"}
MARGIN, LABEL_WIDTH, BAR_WIDTH, PANEL_WIDTH, ROW_HEIGHT = 16, 140, 240, 320, 22
# It paints its own background, since a page's theme need not be the one that the browser reports.
STYLE = """
text { font: 13px sans-serif; fill: #1f2328 } .title { font-weight: bold }
.page { fill: #ffffff } .bar { fill: #8c959f } .ours { fill: #0969da } .range { stroke: #1f2328 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 } .bar { fill: #6e7681 } .ours { fill: #4493f8 }
  .range { stroke: #e6edf3 }
}
"""

Rates = dict[str, dict[str, dict[str, list[float]]]]  # By workload, phase and engine: one for each run.


def read_rates(files: list[Path]) -> Rates:
    rates: Rates = defaultdict(lambda: defaultdict(dict))
    for file in files:
        for workload, engines in json.loads(file.read_text()).items():
            for engine, tunings in engines.items():
                for phase in next(iter(tunings.values()))[0]:
                    rates[workload][phase][engine] = best_rates(tunings, phase)
    return rates


def best_rates(tunings: dict[str, Any], phase: str) -> list[float]:
    """Those of the fastest of the tunings that were repeated most."""
    candidates = ([run[phase]["events"] / run[phase]["seconds"] for run in runs] for runs in tunings.values())
    return max(candidates, key=lambda rates: (len(rates), statistics.median(rates)))


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y + 15}" class="{style}">{escape(words)}</text>'


def bar(x: float, y: float, rates: list[float], pixels_per_event: float, ours: bool) -> list[str]:
    median = statistics.median(rates)
    low, high = x + min(rates) * pixels_per_event, x + max(rates) * pixels_per_event
    return [f'<rect x="{x}" y="{y + 2}" width="{median * pixels_per_event:.1f}" height="16" '
            f'class="{"ours" if ours else "bar"}"/>',
            f'<path d="M{low:.1f} {y + 10}H{high:.1f}" class="range"/>',
            text(high + 6, y, f"{median:,.0f}")]


def draw(rates: Rates) -> str:
    heading = "Events per second: bars are medians and lines are ranges. Each workload has its own scale."
    shapes = [text(MARGIN, MARGIN, heading)]
    y = MARGIN + ROW_HEIGHT
    for workload, phases in rates.items():
        y += ROW_HEIGHT // 2
        pixels_per_event = BAR_WIDTH / max(max(runs) for engines in phases.values() for runs in engines.values())
        engines = list(next(iter(phases.values())))
        shapes.append(text(MARGIN, y, workload, "title"))
        shapes += [text(MARGIN, y + row * ROW_HEIGHT, NAMES.get(name, name)) for row, name in enumerate(engines, 1)]
        for column, (phase, runs) in enumerate(phases.items()):
            x = MARGIN + LABEL_WIDTH + column * PANEL_WIDTH
            shapes.append(text(x, y, phase, "title"))
            for row, engine in enumerate(engines, 1):
                shapes += bar(x, y + row * ROW_HEIGHT, runs[engine], pixels_per_event, engine == "cdcjoin")
        y += (len(engines) + 1) * ROW_HEIGHT
    width, height = MARGIN + LABEL_WIDTH + PANEL_WIDTH * max(map(len, rates.values())), y + MARGIN
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'role="img"><title>{heading}</title><style>{STYLE}</style>',
        '<rect width="100%" height="100%" rx="6" class="page"/>', *shapes, "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--workloads", nargs="+", metavar="NAME", help="draw only these, in this order")
    args = parser.parse_args()
    rates = read_rates(args.files)
    chosen = args.workloads or list(rates)
    if not chosen or set(chosen) - set(rates):
        sys.exit(f"The files have measurements only for: {', '.join(rates) or 'nothing'}")
    print(draw({workload: rates[workload] for workload in chosen}))


if __name__ == "__main__":
    main()
