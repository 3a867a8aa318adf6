"""matplotlib figures as SVG for a page. Names belong in the page's own text, where they wrap and can be searched."""

from __future__ import annotations

import io
import re
from contextlib import AbstractContextManager

import matplotlib
import matplotlib.style
from markupsafe import Markup
from matplotlib.figure import Figure

_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 8.5,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a9099",
    "axes.labelcolor": "#555c66",
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-3, 5),
    "grid.color": "#e6e8eb",
    "xtick.color": "#555c66",
    "ytick.color": "#555c66",
    "ytick.left": False,
}


def house_style() -> AbstractContextManager[None]:
    """Make figures and save them inside this, so that a user's matplotlibrc neither counts nor changes."""
    return matplotlib.style.context(["default", _STYLE])


def as_svg(figure: Figure, name: str) -> Markup:
    """`name` must be unique in the page: it keeps the ids inside one picture apart from another's."""
    text = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": name}):
        figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    svg = text.getvalue()
    svg = re.sub(r'(?<=<g) id="\w+_\d+"|\n\s*(?=<)', "", svg[svg.index("<svg") :].replace("matplotlib.axis", "axis"))
    return Markup(svg)
