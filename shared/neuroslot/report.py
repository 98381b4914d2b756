"""Self-contained HTML reports: text, tables and matplotlib figures in one file."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from neuroslot.files import write_atomically
from neuroslot.lane import LaneMap

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2330; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.2rem } img { max-width: 100% } figure { margin: 1rem 0 } figcaption { color: #566; font-size: .9rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .9rem .25rem 0; border-bottom: 1px solid #dde; text-align: left; vertical-align: top }
"""


class Report:
    """All text is escaped."""

    def __init__(self, title: str) -> None:
        head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><style>{_STYLE}</style>'
        self._parts = [f'<!doctype html><html lang="en">{head}<title>{escape(title)}</title><h1>{escape(title)}</h1>']

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def paragraph(self, text: str) -> None:
        self._parts.append(f"<p>{escape(text)}</p>")

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        lines = [_row("th", header), *(_row("td", row) for row in rows)]
        self._parts.append(f"<table>{''.join(lines)}</table>")

    def figure(self, figure: Figure, caption: str) -> None:
        picture = io.BytesIO()
        figure.savefig(picture, format="png", dpi=110)
        self.picture(picture.getvalue(), "png", caption)

    def picture(self, content: bytes, kind: str, caption: str) -> None:
        source = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
        text = escape(caption)
        self._parts.append(f'<figure><img alt="{text}" src="{source}"><figcaption>{text}</figcaption></figure>')

    def save(self, path: Path) -> None:
        write_atomically(path, "\n".join(self._parts).encode())


def _row(tag: str, cells: Sequence[object]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"


def new_axes(width: float = 8.5, height: float = 3.8) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def paint_lane(axes: Axes, lane: LaneMap, values: ArrayLike, colours: str = "viridis") -> LineCollection:
    """Draw the lane coloured by one value for each equal stretch, and mark position 0. The result suits `colorbar`."""
    stretches = np.asarray(values, np.float64)
    ends = np.linspace(0.0, 1.0, 4 * len(stretches) + 1)
    points = lane.point(ends)
    painted = LineCollection(
        list(np.stack([points[:-1], points[1:]], axis=1)), cmap=colours, linewidth=8, capstyle="round"
    )
    painted.set_array(np.repeat(stretches, 4))
    axes.plot(*points.T, color="#ccc", linewidth=11, zorder=0)
    axes.add_collection(painted)
    axes.annotate("", lane.point(0.03).tolist(), lane.point(0.0).tolist(), arrowprops={"arrowstyle": "-|>", "lw": 2})
    axes.set_aspect("equal")
    axes.set_axis_off()
    return painted
