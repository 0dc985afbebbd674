"""jvolsim evaluate"""

from pathlib import Path

from jvolsim.cli import console
from jvolsim.cli.arguments import chosen_measures


def main(
    run: str,
    data: list[Path],
    /,
    *,
    metrics: tuple[str, ...] = (),
    lsim: Path | None = None,
    lpips: tuple[Path, ...] = (),
    json: bool = False,
    report: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Score how well a metric orders the frames of sequences (SRCC, 1 is best), beside its baselines.

    Args:
        run: A run folder, a weights.npz, the VolSiM authors' .pth, or the word shipped.
        data: Data sets from `jvolsim generate`, or folders of the VolSiM authors' data.
        metrics: Further baselines: psnr, ssim, vi, pyramid, or all.
        lsim: Add LSiM, from its authors' LSiM.pth.
        lpips: Add LPIPS, from a saved state of lpips.LPIPS, or from torchvision's AlexNet and that package's alex.pth.
        json: Print one JSON object, and nothing else.
        report: Write one self-contained HTML page.
        overwrite: Replace an existing report.
    """
    from jvolsim.data.published import open_collection
    from jvolsim.metric import classic, image_metrics, load_metric
    from jvolsim.training.evaluation import evaluate

    if not data:
        raise ValueError("Name one or more data sets after the run.")
    if report:
        console.require_writable(report, overwrite=overwrite, inputs=[Path(run), *lpips, *filter(None, [lsim])])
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
    rows = [(str(path), score) for path, score in zip(data, scores, strict=True)] + [("all", pooled)] * (len(data) > 1)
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
