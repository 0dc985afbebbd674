"""jvolsim generate"""

import dataclasses
from pathlib import Path
from typing import Any

from jvolsim.cli import console


def main(
    system: str,
    /,
    *,
    out: Path,
    count: int | None = None,
    size: int | None = None,
    seed: int | None = None,
    probes: int | None = None,
) -> None:
    """Simulate sequences of 11 ever more different fields. Run it again to resume.

    Args:
        system: adv (advection-diffusion), bur (Burgers), or a RECIPE.toml.
        out: The data set's folder.
        count: Sequences. By default the recipe's, or 100.
        size: Cells along each axis. By default the recipe's, or 32.
        seed: Data sets with different seeds share no sequence. By default the recipe's, or 0.
        probes: Calibrate the steps first, on this many sequences at a time.
    """
    from jvolsim.data.generation import generate
    from jvolsim.data.recipe import Recipe

    path = Path(system).expanduser()
    recipe = Recipe.from_toml(path) if path.suffix.lower() == ".toml" else Recipe(system=system.lower())
    flags: dict[str, Any] = {"count": count, "size": size, "seed": seed, "probes": probes}
    dataset = generate(dataclasses.replace(recipe, **{k: v for k, v in flags.items() if v is not None}), out)
    console.say(f"{out} holds {len(dataset)} sequences of shape {dataset.shape[1:]}.")
