"""Draws the ratios in the tables of docs/performance.md. Run `python -m bench.chart` after changing one."""

import math
import re
from collections.abc import Iterator
from html import escape

from bench.processes import ROOT

PAGE, CHART = ROOT / "docs/performance.md", ROOT / "docs/performance.svg"
LINE, EVEN, DOUBLING, WIDTH = 18, 470, 62, 840  # In pixels. A ratio of 1 is at EVEN.
STYLE = """text { font: 12px sans-serif; fill: #1f2328 } .group { font-weight: bold } line { stroke: #8c959f }
.win { fill: #3d4fc6 } .loss { fill: #c2570c }
@media (prefers-color-scheme: dark) { text { fill: #e6edf3 } .win { fill: #8c9bff } .loss { fill: #f0883e } }"""


def ratios(page: str) -> Iterator[tuple[str, list[tuple[str, float]]]]:
    """Each table that has one column of ratios, with its title."""
    for table in re.findall(r"(?:^\|.*\n)+", page, re.M):
        head, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
        if [cell.startswith("Ratio") for cell in head] == [False] * (len(head) - 1) + [True]:
            title = f"{head[0].split(':')[0]} · against: {', '.join(head[2:-1])}".replace("`", "")
            yield title, [(row[0].split(":")[0], float(row[-1][:-1])) for row in rows]


def draw(page: str) -> str:
    def x(ratio: float) -> int:
        return round(EVEN + DOUBLING * math.log2(ratio))

    shapes, y = [], LINE
    for title, rows in ratios(page):
        y += LINE * 3 // 2
        shapes.append(f'<text class="group" x="4" y="{y}">{escape(title)}</text>')
        for work, ratio in rows:
            y += LINE
            left, right = sorted([EVEN, x(ratio)])
            kind = "win" if ratio >= 1 else "loss"
            shapes.append(f'<text x="16" y="{y}">{escape(work)}</text>')
            shapes.append(f'<rect class="{kind}" x="{left}" y="{y - 10}" width="{right - left}" height="12"/>')
            shapes.append(f'<text x="{right + 5}" y="{y}">{ratio:g}x</text>')
    ticks = [f'<text x="{x(ratio)}" y="{LINE}" text-anchor="middle">{ratio}x</text>' for ratio in (1, 2, 4, 8, 16, 32)]
    axis = f'<line x1="{EVEN}" x2="{EVEN}" y1="{LINE + 6}" y2="{y + 6}"/>'
    body = "\n".join([f"<style>{STYLE}</style>", *ticks, axis, *shapes])
    return f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + LINE}">\n{body}\n</svg>\n'


if __name__ == "__main__":
    CHART.write_text(draw(PAGE.read_text()))
