"""Writes a run's results into docs/performance.md, its chart and its page of cases."""

import math
from dataclasses import dataclass
from html import escape
from pathlib import Path

from timing import duration

DOCS = Path(__file__).parents[1] / "docs"
MARKER = "<!-- benches/compare.py writes everything below. -->"
CASES = """# Benchmark cases

<!-- benches/compare.py writes this page. -->

[Performance](performance.md) has the method and the machine. Above 1, anydevice is the faster.

| Group | Case | anydevice | Faster peer | Its time | Ratio |
|---|---|--:|---|--:|--:|
"""


@dataclass
class Result:
    group: str
    name: str
    ours: float
    peer: str
    theirs: float

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    def row(self) -> str:
        ratio = f"{self.ratio:.2f}" if self.ratio >= 1 else f"**{self.ratio:.2f}, slower**"
        times = f"{duration(self.ours)} | {self.peer} | {duration(self.theirs)}"
        return f"| {self.group} | {self.name} | {times} | {ratio} |"


def _chart(results: list[Result]) -> str:
    """One line of dots per group, on a logarithmic axis."""
    groups = list(dict.fromkeys(result.group for result in results))
    bottom = 26 * len(groups) + 20

    def x(ratio: float) -> str:
        return f"{250 + 75 * max(-2, min(5, math.log2(ratio))):.0f}"

    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for ratio in (0.25, 0.5, 1, 2, 4, 8, 16, 32):
        colour = "black" if ratio == 1 else "#ddd"
        parts.append(f'<path d="M{x(ratio)} 10V{bottom}" stroke="{colour}"/>')
        parts.append(f'<text x="{x(ratio)}" y="{bottom + 16}" text-anchor="middle">{ratio}x</text>')
    for line, group in enumerate(groups):
        parts.append(f'<text x="10" y="{26 * line + 32}">{escape(group)}</text>')
    for result in results:
        colour = "#2166ac" if result.ratio >= 1 else "#d6420f"
        place = f'cx="{x(result.ratio)}" cy="{26 * groups.index(result.group) + 28}"'
        parts.append(f'<circle {place} r="4" fill="{colour}" opacity="0.6"/>')
    size = f'width="660" height="{bottom + 28}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])


def write(results: list[Result], figures: list[tuple[str, str]]) -> None:
    page = DOCS / "performance.md"
    lines = [page.read_text().split(MARKER)[0] + MARKER, "", "| Measure | Result |", "|---|---|"]
    lines += [f"| {name} | {figure} |" for name, figure in figures]
    lines += ["", "![Each case's speed over the faster peer's](performance.svg)", ""]
    lines += ["[Benchmark cases](performance-cases.md) has the times of each one.", ""]
    page.write_text("\n".join(lines))
    (DOCS / "performance-cases.md").write_text(CASES + "".join(f"{r.row()}\n" for r in results))
    (DOCS / "performance.svg").write_text(_chart(results))
