"""Turns the JSON files of race.py into Markdown tables, and a chart of the ratios.

    report.py --chart docs/performance.svg 'In cache, 1 thread=cache1.json' 'First call=first.json'

The chart leaves out races run with --first-call, whose ratios are on another scale.
"""

from __future__ import annotations

import argparse
import json
import math
import statistics
from dataclasses import dataclass
from html import escape
from pathlib import Path

OURS, COPY = "cinn-jit", "copy"
PEER_NAMES = {
    "numpy": "NumPy",
    "numexpr": "numexpr",
    "numba": "Numba",
    "xla": "XLA",
    "inductor": "Inductor",
    "gcc": "GCC",
}
COLOURS = ("#0072b2", "#56b4e9", "#d55e00", "#e69f00", "#009e73", "#cc79a7")  # Okabe and Ito's palette
LEFT, PLOT_WIDTH, ROW_HEIGHT, MARGIN = 150, 600, 22, 24


@dataclass(frozen=True)
class Race:
    title: str
    seconds: dict[str, dict[str, float]]  # by workload, then by contender

    @staticmethod
    def read(argument: str) -> Race:
        title, _, path = argument.rpartition("=")
        rows = json.loads(Path(path).read_text())
        for workload, row in rows.items():
            if OURS not in row["seconds"] or not set(PEER_NAMES) & set(row["seconds"]):
                raise SystemExit(f"{path}: {workload} needs a time for {OURS} and one for a peer: {row['notes']}")
        return Race(title or Path(path).stem, {workload: row["seconds"] for workload, row in rows.items()})

    def has(self, contender: str) -> bool:
        return any(contender in times for times in self.seconds.values())

    def ratios(self) -> dict[str, float]:
        """The fastest peer's time over ours."""
        return {
            workload: min(times[peer] for peer in PEER_NAMES if peer in times) / times[OURS]
            for workload, times in self.seconds.items()
        }


def figure(value: float) -> str:
    """Three significant digits, or all those before the point."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def markdown(header: list[str], rows: list[list[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows])


def summary(races: list[Race]) -> str:
    rows = []
    for race in races:
        ratios = race.ratios()
        ranked = sorted(ratios, key=ratios.__getitem__)
        extremes = [f"{figure(ratios[name])}x `{name}`" for name in (ranked[0], ranked[-1])]
        wins = f"{sum(ratio > 1 for ratio in ratios.values())} of {len(ratios)}"
        rows.append([race.title, f"{figure(statistics.geometric_mean(ratios.values()))}x", wins, *extremes])
    return markdown(["against the fastest peer", "geometric mean", "wins", "worst", "best"], rows)


def details(races: list[Race]) -> str:
    """Every ratio, with the losses in bold, and the times behind those of the first race."""
    series = [race.ratios() for race in races]
    rows = []
    for workload, times in races[0].seconds.items():
        peer = min(times.keys() & PEER_NAMES.keys(), key=times.__getitem__)
        ratios = [ratios.get(workload) for ratios in series]
        cells = ["-" if r is None else f"**{figure(r)}x**" if r < 1 else f"{figure(r)}x" for r in ratios]
        rows.append([f"`{workload}`", PEER_NAMES[peer], figure(times[peer] * 1e6), figure(times[OURS] * 1e6), *cells])
    return markdown(["workload", "fastest peer", "its µs", "our µs", *(race.title for race in races)], rows)


def chart(races: list[Race]) -> str:
    """A row for each workload, with a dot for each race, on a logarithmic axis."""
    series = [race.ratios() for race in races]
    logs = [math.log2(ratio) for ratios in series for ratio in ratios.values()]
    low, high = min(-1, math.floor(min(logs))), max(1, math.ceil(max(logs)))
    typical = {name: statistics.geometric_mean(s[name] for s in series if name in s) for s in series for name in s}
    top = 2 * MARGIN + ROW_HEIGHT * math.ceil(len(races) / 2)
    bottom = top + ROW_HEIGHT * len(typical)
    width, height = LEFT + PLOT_WIDTH + MARGIN, bottom + 2 * MARGIN

    def x_of(ratio: float) -> float:
        return round(LEFT + PLOT_WIDTH * (math.log2(ratio) - low) / (high - low), 1)

    def text(x: float, y: float, anchor: str, content: str) -> str:
        return f'<text x="{x}" y="{y + 4}" text-anchor="{anchor}">{escape(content)}</text>'

    def line(x1: float, y1: float, x2: float, y2: float, colour: str) -> str:
        return f'<path d="M{x1} {y1}L{x2} {y2}" stroke="{colour}"/>'

    def dot(x: float, y: float, index: int) -> str:
        return f'<circle cx="{x}" cy="{y}" r="5" fill="{COLOURS[index % len(COLOURS)]}" fill-opacity="0.85"/>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
        ' font-family="sans-serif" font-size="13">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        text(LEFT, MARGIN, "start", f"Speed of {OURS} over the fastest peer on each workload; left of 1x is a loss"),
    ]
    for index, race in enumerate(races):
        x, y = LEFT + index % 2 * PLOT_WIDTH // 2, 2 * MARGIN + index // 2 * ROW_HEIGHT
        parts += [dot(x + 5, y, index), text(x + 16, y, "start", race.title)]
    for tick in (2.0**power for power in range(low, high + 1)):
        parts.append(line(x_of(tick), top, x_of(tick), bottom, "#333" if tick == 1 else "#ccc"))
        parts.append(text(x_of(tick), bottom + MARGIN / 2, "middle", f"{tick:g}x"))
    for row, name in enumerate(sorted(typical, key=typical.__getitem__, reverse=True)):
        y = top + ROW_HEIGHT * row + ROW_HEIGHT // 2
        parts += [text(LEFT - 10, y, "end", name), line(LEFT, y, LEFT + PLOT_WIDTH, y, "#eee")]
        parts += [dot(x_of(ratios[name]), y, index) for index, ratios in enumerate(series) if name in ratios]
    return "\n".join([*parts, "</svg>", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("races", nargs="+", metavar="TITLE=FILE")
    parser.add_argument("--chart", type=Path, metavar="SVG")
    cli = parser.parse_args()
    races = [Race.read(argument) for argument in cli.races]
    print("\n".join([summary(races), details(races)]), end="")
    if cli.chart:
        charted = [race for race in races if race.has(COPY)]
        if not charted:
            parser.error("--chart needs a race that was run without --first-call")
        cli.chart.write_text(chart(charted))


if __name__ == "__main__":
    main()
