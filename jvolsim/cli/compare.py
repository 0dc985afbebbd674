"""jvolsim compare"""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import tyro

from jvolsim.cli import console
from jvolsim.cli.arguments import chosen_measures, parse_shape

if TYPE_CHECKING:
    from jvolsim.comparison import Ranking, Result


def main(
    reference: str,
    candidates: Annotated[list[str], tyro.conf.arg(metavar="CANDIDATE [CANDIDATE ...]")],
    /,
    *,
    field: str | None = None,
    shape: str | None = None,
    dtype: str | None = None,
    time_axis: int | str | None = None,
    channel_axis: int | str | None = None,
    mask: str | None = None,
    missing: float | None = None,
    ignore_coordinates: bool = False,
    weights: str | None = None,
    metrics: tuple[str, ...] = (),
    max_distance: float | None = None,
    json: bool = False,
    report: Path | None = None,
    map: Path | None = None,
    overwrite: bool = False,
) -> int:
    """Rank candidates by their distance from a reference.

    Args:
        reference: A file, or a folder or quoted glob of time steps.
        candidates: The same, on the reference's grid.
        field: Which field of a file. u,v,w joins components into a vector.
        shape: Of raw files, with the fastest axis last, such as 41,128,128.
        dtype: Of raw files, such as '>f4'. By default little-endian float32.
        time_axis: The axis to score step by step, by number or name, where its name does not say so.
        channel_axis: The axis of a vector's components, or none.
        mask: A file with one field, which is not 0 where cells count.
        missing: Leave out the cells at which the reference has this value.
        ignore_coordinates: Pair cells and steps by index, even where their coordinates differ.
        weights: A run folder, a weights.npz or the VolSiM authors' .pth, in place of the shipped weights.
        metrics: Further measures: psnr, ssim, vi, pearson, spectral, or all.
        max_distance: Exit with status 1 if any step of any candidate is further away.
        json: Print one JSON object, and nothing else.
        report: Write one self-contained HTML page.
        map: Write where each candidate differs, as .nc, .vti, .vtr or .npy. Several are numbered.
        overwrite: Replace an existing report or map.
    """
    from jvolsim import comparison, load_metric
    from jvolsim.comparison import locating
    from jvolsim.metric.baselines import BASELINES

    if not candidates:
        raise ValueError("Name one or more candidates after the reference.")
    if max_distance is not None and not max_distance >= 0:
        raise ValueError(f"--max-distance must be 0 or more, got {max_distance}.")
    if map and map.suffix not in locating.MAP_SUFFIXES:
        raise ValueError(f"--map must end in one of {', '.join(locating.MAP_SUFFIXES)}, got {map}.")
    count = len(candidates)
    maps = [map if count == 1 else map.with_stem(f"{map.stem}-{i + 1}") for i in range(count)] if map else []
    for path in [*maps, *([report] if report else [])]:
        console.require_writable(
            path, overwrite=overwrite, inputs=[Path(p) for p in (reference, *candidates, mask) if p]
        )

    ranking = comparison.compare(
        reference,
        candidates,
        metric=load_metric(weights),
        metrics=chosen_measures(metrics, BASELINES),
        field=field,
        shape=parse_shape(shape),
        dtype=dtype,
        time_axis=time_axis,
        channel_axis=channel_axis,
        mask=mask,
        missing=missing,
        ignore_coordinates=ignore_coordinates,
    )
    source = weights or "shipped"
    if json:
        console.print_json(_as_json(ranking, source, max_distance))
    else:
        print_ranking(ranking, max_distance)
    for index, path in enumerate(maps):
        locating.save_map(ranking, index, path)
    if report:
        from jvolsim.report import write_comparison

        write_comparison(ranking, report, weights=source)
    return int(any(result.exceeds(max_distance) for result in ranking.results))


def print_ranking(ranking: "Ranking", max_distance: float | None = None) -> None:
    from jvolsim.comparison.series import describe

    series, results = ranking.series, [ranking.results[index] for index in ranking.order]
    console.say(
        " ".join(filter(None, ["Distance from", f"{series.name}:", series.reference.name, describe(series.reference)]))
    )

    def row(place: int, result: "Result") -> list[str]:
        figures = ["-" if math.isnan(value) else f"{value:.4g}" for value in result.figures.values()]
        return [
            str(place),
            result.candidate,
            *figures,
            *[f"{result.worst:.4g} at {result.worst_step}"] * (series.steps > 1),
        ]

    header = ["rank", "candidate", *results[0].figures, *["worst step"] * (series.steps > 1)]
    console.table(header, (row(place, result) for place, result in enumerate(results, start=1)), text_columns=2)
    for result in results:
        if result.reason:
            console.say(f"{result.candidate}: {result.reason}.")
        if math.isfinite(result.worst) and result.exceeds(max_distance):
            console.say(f"{result.candidate}: {result.worst:.4g} is over the limit of {max_distance:g}.")
    for note in ranking.notes:
        console.say(note)


def _as_json(ranking: "Ranking", weights: str, max_distance: float | None) -> dict[str, Any]:
    series = ranking.series

    def entry(result: "Result") -> dict[str, Any]:
        figures: dict[str, Any] = {"candidate": result.candidate, **result.figures}
        if result.reason:
            figures["reason"] = result.reason
        if max_distance is not None:
            figures["passed"] = not result.exceeds(max_distance)
        if series.steps > 1:
            figures |= {"worst_step": result.worst_step, "steps": {k: v.tolist() for k, v in result.steps.items()}}
        return figures

    return {
        "reference": series.name,
        "weights": weights,
        "field": series.reference.name,
        "missing_cells": int(ranking.missing.sum()),
        "skipped_steps": ranking.skipped,
        "notes": ranking.notes,
        "results": [entry(result) for result in ranking.results],
    }
