"""jvolsim demo"""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING

from jvolsim.cli import console
from jvolsim.cli.compare import print_ranking

if TYPE_CHECKING:
    from jvolsim.comparison import Ranking

_SIZE = 64
_SHIFTED, _BLANK = "shifted by 3 cells", "blank"


def main(*, report: Path | None = None, overwrite: bool = False) -> None:
    """Make a flow and degraded copies of it, rank them beside MSE, and write a report.

    Args:
        report: Where to write the page. By default jvolsim-demo.html, with a number if that exists.
        overwrite: Replace an existing report.
    """
    import jax
    import numpy as np

    from jvolsim import compare
    from jvolsim.data.field import Field
    from jvolsim.physics import eddies, periodic
    from jvolsim.report import write_comparison

    names = (Path(f"jvolsim-demo{f'-{n}' * (n > 1)}.html") for n in itertools.count(1))
    path = report or next(name for name in names if overwrite or not name.exists())
    console.require_writable(path, overwrite=overwrite)
    flow, other = (
        np.asarray(jax.jit(eddies.stirred_dye, static_argnums=1)(jax.random.key(seed), _SIZE)) for seed in (0, 1)
    )
    candidates = {
        "10% noise": flow + 0.1 * np.random.default_rng(0).standard_normal(flow.shape, np.float32),
        _SHIFTED: np.roll(flow, 3, axis=(1, 2)),
        "blurred by 5 cells": np.asarray(periodic.diffuse(jax.device_put(flow[None]), 5**2 / 2))[0],
        _BLANK: np.zeros_like(flow),
        "another flow": other,
    }
    ranking = compare(Field.of(flow, dims="zyx"), candidates)
    print_ranking(ranking)
    console.say(f"\n{_verdict(ranking)}")
    write_comparison(ranking, path, summary=_verdict(ranking))
    console.say(f"The report is in {path}.")


def _verdict(ranking: "Ranking") -> str:
    figures = {result.candidate: result.figures for result in ranking.results}

    def opinion(measure: str) -> str:
        ratio = figures[_SHIFTED][measure] / figures[_BLANK][measure]
        return f"{ratio:.2f} times as far as the blank field, and so {'closer' if ratio < 1 else 'further away'}"

    opinions = f"MSE puts it {opinion('mse')}.\nVolSiM puts it {opinion('volsim')}."
    return f"The shifted copy has every structure of the flow.\n{opinions}"
