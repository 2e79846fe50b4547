"""Draws the output of `compare --json`, read from standard input, as an SVG bar chart."""

import json
import sys
from collections.abc import Iterator
from html import escape
from typing import Any

_ROW, _LABELS, _BARS, _MARGIN = 22, 130, 440, 16


def _panel(rows: list[dict[str, Any]], top: int) -> Iterator[str]:
    longest = max(row["cpuUsPerDelivery"] for row in rows)
    workload = escape(rows[0]["workload"])
    yield f'<text x="{_MARGIN}" y="{top + 14}" font-weight="600">{workload}</text>'
    for number, row in enumerate(sorted(rows, key=lambda row: row["cpuUsPerDelivery"]), 1):
        y, width = top + number * _ROW, row["cpuUsPerDelivery"] / longest * _BARS
        colour = "#4f46e5" if row["system"] == "talkway" else "#a8adb8"
        note = ", fell behind" if row["lost"] or row["p99Ms"] > 1000 else ""
        yield f'<text x="{_LABELS}" y="{y + 12}" text-anchor="end">{escape(row["system"])}</text>'
        yield f'<rect x="{_LABELS + 8}" y="{y}" width="{width:.0f}" height="15" fill="{colour}"/>'
        label = f"{row['cpuUsPerDelivery']:g}{note}"
        yield f'<text x="{_LABELS + 14 + width:.0f}" y="{y + 12}">{label}</text>'


def main() -> None:
    workloads: dict[str, list[dict[str, Any]]] = {}
    for row in map(json.loads, filter(str.strip, sys.stdin)):
        workloads.setdefault(row["workload"], []).append(row)
    title = "Server CPU for one delivered token, in µs (less is better)"
    shapes, top = [f'<text x="{_MARGIN}" y="26" font-size="15">{title}</text>'], 40
    for rows in workloads.values():
        shapes += _panel(rows, top)
        top += (len(rows) + 1) * _ROW + _MARGIN
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{top}" role="img"'
        f' aria-label="{title}" font-family="system-ui, sans-serif" font-size="13" fill="#1f2430">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        *shapes,
        "</svg>",
        sep="\n",
    )


if __name__ == "__main__":
    main()
