"""The checks of the surrogates' solvers that take too long for the test suite: statistics of whole runs."""

import jax
import numpy as np
from matplotlib.figure import Figure

from experiments.workplace import Workplace, launch
from jvolsim.data.flows import trajectory
from jvolsim.physics.convection import Smoke2D
from jvolsim.physics.kolmogorov import Kolmogorov
from jvolsim.physics.plasma import HasegawaWakatani

PLASMA_SIZE = {"small": 128, "paper": 512}
PLASMA_TIMES = (300, 700)
"""To spin up, and to average over."""
SMOKE_SIZE, SMOKE_RUNS = 128, 48
KOLMOGOROV_SIZE = 256

EXPECTED = {
    "smoke2d: mean density": 0.717,
    "smoke2d: spread of density": 0.443,
    "smoke2d: spread of vx": 0.439,
    "smoke2d: spread of vy": 0.509,
    "kolmogorov: spread of vorticity": 6.15,
    "hw2d: Γn": 0.60,
    "hw2d: Γc": 0.60,
    "hw2d: E": 3.78,
    "hw2d: U": 13.2,
}
"""As quoted for PDEArena's data, as one other run at 256² gave, and as the hw2d project gives for 512²."""


def main(place: Workplace) -> None:
    """Our statistics beside the expected ones. Only the paper preset has the grid that hw2d calls converged."""
    size = PLASMA_SIZE[place.preset]
    checks = {"smoke": _smoke, "kolmogorov": _kolmogorov, "plasma": lambda: _plasma(size)}
    values = np.concatenate([place.remembered(f"solver-checks/{name}", check) for name, check in checks.items()])
    figure = Figure((7, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.barh(list(EXPECTED), 100 * (values / list(EXPECTED.values()) - 1))
    axes.set(xlabel="% above the expected value", ylim=(len(values), -1))
    rows = [
        [name, f"{value:.3g}", f"{wanted:g}"] for (name, wanted), value in zip(EXPECTED.items(), values, strict=True)
    ]
    place.publish("solver_checks", figure, [["statistic", "ours", "expected"], *rows])


def _smoke() -> list[float]:
    runs = [trajectory(jax.random.key(seed), Smoke2D(size=SMOKE_SIZE), 14, "The smoke") for seed in range(SMOKE_RUNS)]
    fields = [np.stack([run[name] for run in runs]) for name in ("density", "vx", "vy")]
    return [fields[0].mean(), *(field.std() for field in fields)]


def _kolmogorov() -> list[float]:
    return [trajectory(jax.random.key(0), Kolmogorov(size=KOLMOGOROV_SIZE), 160, "The flow")["vorticity"].std()]


def _plasma(size: int) -> list[float]:
    """hw2d's case. On a coarser grid its sixth-order damping grows, so that it still reaches the finest modes."""
    constants = {"alpha": 1, "kappa": 1, "box": 2 * np.pi / 0.15, "step": 0.025, "damping_order": 6}
    flow = HasegawaWakatani(size=size, damping=5e-8 * (512 / size) ** 5, spin_up=PLASMA_TIMES[0], **constants)
    run = trajectory(jax.random.key(0), flow, PLASMA_TIMES[1], "The plasma")
    frames = zip(run["n"][..., 0], run["phi"][..., 0], strict=True)
    return np.mean([list(flow.budget(n, phi).values()) for n, phi in frames], axis=0).tolist()


if __name__ == "__main__":
    launch(main)
