"""Fills the templates."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from jvolsim import folders
from jvolsim.comparison import Ranking, locating
from jvolsim.comparison.series import describe
from jvolsim.metric import baselines
from jvolsim.report import pictures, slices

MAX_PICTURED = 10
"""Candidates with slices and curves, the closest first. All are in the table."""

_MAP_COLOURS = "inferno"


def write_comparison(ranking: Ranking, path: Path, *, weights: str = "shipped", summary: str = "") -> None:
    """The ranking, slices of each candidate and its map, the scales' shares, spectra, and curves over time."""
    series, results = ranking.series, ranking.results
    pictured = [index for index in ranking.order if not math.isnan(results[index].volsim)][:MAX_PICTURED]
    colours = {index: pictures.colour(place) for place, index in enumerate(pictured)}
    curves = [(np.arange(series.steps), results[index].steps["volsim"], colours[index]) for index in pictured]
    write(
        "comparison.html",
        path,
        ranking=ranking,
        shape=describe(series.reference),
        weights=weights,
        summary=summary,
        colours=colours,
        curves=pictures.chart(curves, "step", "distance") if curves and series.steps > 1 else None,
        **(_pictures(ranking, colours) if pictured else {"cuts": None}),
    )


def write_evaluation(rows: Sequence[tuple[str, Mapping[str, float]]], path: Path, *, weights: str) -> None:
    write("evaluation.html", path, rows=rows, weights=weights)


def _pictures(ranking: Ranking, colours: Mapping[int, str]) -> dict[str, Any]:
    cuts = slices.take(ranking, list(colours))
    palette, low, high = pictures.scale_for(cuts.reference)
    # The root is in the units of the distance, and leaves the closer candidates' maps visible.
    largest = math.sqrt(max(np.nan_to_num(candidate.map).max() for candidate in cuts.candidates))
    spectra = {index: baselines.spectra(ranking.pair(index, cuts.step)) for index in colours}
    lines = [(frequency, power, colours[index]) for index, (frequency, _, power) in spectra.items()]
    frequency, power, _ = next(iter(spectra.values()))
    return {
        "cuts": cuts,
        "reference_images": [pictures.image(plane, palette, low, high) for plane in cuts.reference],
        "value_images": {
            c.index: [pictures.image(plane, palette, low, high) for plane in c.values] for c in cuts.candidates
        },
        "map_images": {
            c.index: [pictures.image(plane, _MAP_COLOURS, 0, largest) for plane in np.sqrt(c.map)]
            for c in cuts.candidates
        },
        "value_scale": (pictures.gradient(palette), low, high),
        "map_scale": (pictures.gradient(_MAP_COLOURS), 0, largest),
        "scale_names": [locating.scale_name(block) for block in range(len(cuts.candidates[0].scales))],
        "spectra": pictures.chart(
            [*lines, (frequency, power, pictures.REFERENCE_COLOUR)], "cycles a cell", "power", log=True
        ),
    }


def write(template: str, path: Path, **content: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["figure"] = lambda value: "–" if math.isnan(value) else f"{value:.4g}"
    folders.write_whole(path, environment.get_template(template).render(content).encode(errors="replace"))
