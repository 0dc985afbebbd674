"""jvolsim evaluate"""

from pathlib import Path

from jvolsim.buckets import place
from jvolsim.cli import console
from jvolsim.cli.arguments import ReadingFlags, chosen_measures


def main(
    run: str,
    data: list[str],
    /,
    *,
    metrics: tuple[str, ...] = (),
    lsim: Path | None = None,
    lpips: tuple[Path, ...] = (),
    steps: int = 16,
    count: int = 16,
    flags: ReadingFlags = ReadingFlags(),  # noqa: B008
    json: bool = False,
    report: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Score a surrogate's rollouts, or how well a metric orders frames (SRCC, 1 is best), beside their baselines.

    Args:
        run: A run folder, a weights.npz, the VolSiM authors' .pth, or the word shipped.
        data: Data sets from `jvolsim generate`, or folders of the VolSiM authors' data. For a surrogate,
            trajectories in any form that training takes. What it was trained or validated on is left out.
        metrics: Further baselines: psnr, ssim, vi, pyramid, or all.
        lsim: Add LSiM, from its authors' LSiM.pth.
        lpips: Add LPIPS, from a saved state of lpips.LPIPS, or from torchvision's AlexNet and that package's alex.pth.
        steps: Of a surrogate's rollouts, or as many as the data has.
        count: The most rollouts, spread evenly over the data.
        json: Print one JSON object, and nothing else.
        report: Write one self-contained HTML page.
        overwrite: Replace an existing report.
    """
    from jvolsim.surrogate import storage

    if not data:
        raise ValueError("Name one or more data sets after the run.")
    if report:
        console.require_writable(
            report, overwrite=overwrite, inputs=[*map(Path, [run, *data]), *lpips, *filter(None, [lsim])]
        )
    if storage.holds_surrogate(place(run)):
        if metrics or lsim or lpips:
            raise ValueError(f"{run} is a surrogate, and --metrics, --lsim and --lpips are baselines for a metric.")
        _surrogate(run, data, flags, steps, count, json, report)
    else:
        _metric(run, data, metrics, lsim, lpips, json, report)


def _surrogate(
    run: str, paths: list[str], flags: ReadingFlags, steps: int, count: int, json: bool, report: Path | None
) -> None:
    from jvolsim.data import trajectories, windows
    from jvolsim.metric import load_metric
    from jvolsim.surrogate import storage
    from jvolsim.training.surrogate_evaluation import evaluate, examples

    if min(steps, count) < 1:
        raise ValueError(f"--steps and --count must be 1 or more, got {steps} and {count}.")
    surrogate, origin = storage.read(place(run))
    runs = windows.unseen(trajectories.open_for(surrogate, origin, paths, flags.given()), origin["seen"])
    if not any(one.shape[0] for one in runs):
        raise ValueError(f"{run} was trained or validated on all of this data. Score it on other trajectories.")
    verdict = evaluate(surrogate, examples(runs, surrogate, steps, count), load_metric())
    if json:
        console.print_json({"run": run, "fields": list(verdict.fields), **verdict.as_dict()})
    else:
        console.say(f"Means over {len(verdict.rollouts)} rollouts, on frames that the run has not seen:")
        console.table(*verdict.table(), text_columns=0)
        for name, step in verdict.diverged.items():
            console.say(f"Diverged at step {step}: {name}")
    if report:
        from jvolsim.report import write_rollouts

        write_rollouts(verdict, report, run=run)


def _metric(
    run: str,
    data: list[str],
    metrics: tuple[str, ...],
    lsim: Path | None,
    lpips: tuple[Path, ...],
    json: bool,
    report: Path | None,
) -> None:
    from jvolsim.data.published import open_collection
    from jvolsim.metric import classic, image_metrics, load_metric
    from jvolsim.training.evaluation import evaluate

    names = chosen_measures(metrics, classic.MEASURES)
    if unknown := set(names) - set(classic.MEASURES):
        raise ValueError(f"Unknown baseline {unknown.pop()!r}: expected {', '.join(classic.MEASURES)} or all.")
    baselines = {name: classic.MEASURES[name] for name in names}
    if lsim:
        baselines["lsim"] = image_metrics.load_lsim(lsim).pairwise
    if lpips:
        baselines["lpips"] = image_metrics.load_lpips(*lpips).pairwise
    metric = load_metric(None if run == "shipped" else run)
    *scores, pooled = evaluate(metric, [open_collection(path) for path in data], baselines)
    rows = [(path, score) for path, score in zip(data, scores, strict=True)] + [("all", pooled)] * (len(data) > 1)
    if json:
        console.print_json(
            {"weights": run, "results": [{"data": name, **score} for name, score in rows[: len(data)]], "all": pooled}
        )
    else:
        console.table(
            ["SRCC", *pooled], ([name, *(f"{value:.3f}" for value in score.values())] for name, score in rows)
        )
    if report:
        from jvolsim.report import write_evaluation

        write_evaluation(rows, report, weights=run)
