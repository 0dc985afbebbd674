"""jvolsim evaluate"""

from pathlib import Path

from jvolsim.cli import console


def main(
    run: str, data: list[Path], /, *, json: bool = False, report: Path | None = None, overwrite: bool = False
) -> None:
    """Score how well a metric orders the frames of sequences (SRCC, 1 is best), beside its baselines.

    Args:
        run: A run folder, a weights.npz, the VolSiM authors' .pth, or the word shipped.
        data: Data sets from `jvolsim generate`.
        json: Print one JSON object, and nothing else.
        report: Write one self-contained HTML page.
        overwrite: Replace an existing report.
    """
    from jvolsim.data.store import Dataset
    from jvolsim.metric import load_metric
    from jvolsim.training.evaluation import evaluate

    if not data:
        raise ValueError("Name one or more data sets after the run.")
    if report:
        console.require_writable(report, overwrite=overwrite, inputs=[Path(run)])
    metric = load_metric(None if run == "shipped" else run)
    *scores, pooled = evaluate(metric, [Dataset.open(path).complete() for path in data])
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
