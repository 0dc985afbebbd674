"""Pictures as data URIs. Users' names never enter them: the page shows those, as text."""

import base64
import io
from collections.abc import Sequence

import matplotlib
import matplotlib.image
import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

REFERENCE_COLOUR = "#1b1f24"

_MISSING_COLOUR = "#c9ced6"
_METADATA = {"Software": "jvolsim"}


def colour(index: int) -> str:
    return to_hex(matplotlib.colormaps["tab10"](index % 10))


def gradient(colours: str) -> str:
    """A colour map as the stops of a CSS gradient."""
    return ", ".join(to_hex(matplotlib.colormaps[colours](place)) for place in np.linspace(0, 1, 11))


def scale_for(values: np.ndarray) -> tuple[str, float, float]:
    """A colour map and its range: centred on 0 for a field that is about as often negative as positive."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    signed = low < 0 < high and 0.25 < -low / high < 4
    return ("RdBu_r", -max(-low, high), max(-low, high)) if signed else ("viridis", low, high)


def image(values: np.ndarray, colours: str, low: float, high: float) -> str:
    """One pixel a cell, with the first axis running up. Cells that are not finite are grey."""
    file, palette = io.BytesIO(), matplotlib.colormaps[colours].with_extremes(bad=_MISSING_COLOUR)
    unit = np.ma.masked_invalid((values.astype(float) - low) / ((high - low) or 1))
    matplotlib.image.imsave(file, unit, 0, 1, palette, "png", "lower", metadata=_METADATA)
    return _uri(file)


def chart(lines: Sequence[tuple[np.ndarray, np.ndarray, str]], x: str, y: str, *, log: bool = False) -> str:
    """Each line is its x, its y and its colour."""
    figure = Figure(figsize=(5.6, 3.4), dpi=140, layout="constrained")
    axes = figure.subplots()
    for across, up, line_colour in lines:
        shown = np.where(up > 0, up, np.nan) if log else up
        axes.plot(
            across,
            shown,
            color=line_colour,
            marker="" if log else ".",
            linestyle="--" if line_colour == REFERENCE_COLOUR else "-",
        )
    axes.set(xlabel=x, ylabel=y)
    if not log:
        axes.set_ylim(bottom=0)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    elif (last := lines[-1][1])[last > 0].size:
        axes.set(xscale="log", yscale="log")
        # Far below the last line, which is the reference, there is only rounding.
        axes.set_ylim(max(axes.get_ylim()[0], last[last > 0].min() / 1e3), 3 * max(up.max() for _, up, _ in lines))
        axes.xaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter()
        )
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    file = io.BytesIO()
    figure.savefig(file, format="png", metadata=_METADATA)
    return _uri(file)


def _uri(file: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
