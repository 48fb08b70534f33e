#!/usr/bin/env python3
"""Usage: chart.py TIMINGS_JSON >CHART_SVG

Draws the speed-ups in what mounts.py --json wrote.
"""

import json
import sys
from pathlib import Path
from xml.sax.saxutils import escape

from harness import Timings, speed_up
from mounts import PEERS
from workloads import OUTLIER

WIDTH = 720
LEFT = 130
TOP = 56
ROW = 22
BARS_WIDTH = WIDTH - LEFT - 70


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def draw(timings: Timings) -> str:
    compared = ((step, speed_up(times, "cipherfs", PEERS)) for step, times in timings.items())
    ratios = {step: ratio for step, ratio in compared if ratio and step != OUTLIER}
    scale = BARS_WIDTH / max(1, *ratios.values())
    bottom = TOP + ROW * len(ratios)
    title = f"How many times as fast cipherfs is as the faster of {' and '.join(PEERS)}"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 12}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="13" fill="#222">',
        f"<title>{title}</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(WIDTH / 2, 22, title, 'text-anchor="middle" font-weight="bold"'),
        text(LEFT + scale, TOP - 10, "as fast", 'text-anchor="middle"'),
    ]
    for row, (step, ratio) in enumerate(ratios.items()):
        y = TOP + ROW * row
        colour = "#2b7bba" if ratio >= 1 else "#c8553d"
        parts += [
            text(LEFT - 8, y + 13, step, 'text-anchor="end"'),
            f'<rect x="{LEFT}" y="{y}" width="{ratio * scale:.0f}" height="17" fill="{colour}"/>',
            text(LEFT + max(1, ratio) * scale + 6, y + 13, f"{ratio:.1f}x"),
        ]
    parts += [
        f'<path d="M{LEFT + scale:.0f} {TOP - 5}V{bottom}" stroke="#222" stroke-dasharray="3"/>',
        "</svg>",
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(draw(json.loads(Path(sys.argv[1]).read_text())))
