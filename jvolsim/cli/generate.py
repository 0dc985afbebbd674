"""jvolsim generate"""

from pathlib import Path
from typing import Any

from jvolsim.buckets import place
from jvolsim.cli import console
from jvolsim.cli.arguments import parse_shape
from jvolsim.shards import WHOLE, Shard


def main(
    system: str,
    /,
    *,
    out: str,
    count: int | None = None,
    size: int | None = None,
    seed: int | None = None,
    frames: int | None = None,
    constants: dict[str, float] | None = None,
    probes: int | None = None,
    source: str | None = None,
    field: str | None = None,
    shape: str | None = None,
    dtype: str | None = None,
    time_axis: int | str | None = None,
    channel_axis: int | str | None = None,
    offset: dict[str, float] | None = None,
    jitter: float | None = None,
    scales: tuple[float, ...] | None = None,
    periodic: bool = False,
    shard: str = "0/1",
) -> None:
    """Make trajectories, or sequences of ever more different fields for the metric. Run it again to resume.

    Args:
        system: A RECIPE.toml, or a name. Trajectories: kolmogorov, smoke2d, smoke3d, shallow-water,
            hasegawa-wakatani. Simulated sequences: adv, bur, liq, smo, advd, liqn, turbulence. Drawn: sha, wav, clouds,
            winds. Cut from your --source: cutouts. From JHTDB: iso, cha, mhd, tra. From ScalarFlow: sf.
        out: The data set's folder, which may be in a bucket: gs://... or s3://...
        count: Trajectories, or sequences of each field. By default the recipe's, or 100.
        size: Cells along the longest axis. By default the recipe's, or 32, or 64 for 2D trajectories.
        seed: Simulated data sets with different seeds share no sequence. By default the recipe's, or 0.
        frames: Of each trajectory. By default the paper's.
        constants: Of a trajectory's system, such as `reynolds 500 drag 0.05`.
        probes: Calibrate the steps first, on this many sequences at a time.
        source: For cutouts, a file, or a folder or quoted glob of time steps. For sf, the folder of the captures.
        field: Which field of the source. u,v,w joins components into a vector.
        shape: Of raw files, with the fastest axis last, such as 41,128,128.
        dtype: Of raw files, such as '>f4'. By default little-endian float32.
        time_axis: The source's axis of time, by number or name, where its name does not say so.
        channel_axis: The axis of a vector's components, or none.
        offset: A cut-out's move from frame to frame, such as `time 2`, `lon 3`, or `space 1.5` for a random direction.
            By default it is calibrated, in time if there are 11 steps and else in space.
        jitter: Also move each frame at random, by up to this many cells.
        scales: Cells of the source to one of a cut-out. Each sequence draws one.
        periodic: Let cut-outs reach around the source's ends.
        shard: i/n makes part i of n, counted from 0. The n commands may run at once, on any hosts.
    """
    from jvolsim.data.generation import generate
    from jvolsim.data.recipe import Recipe, located

    flags: dict[str, Any] = dict(count=count, size=size, seed=seed, frames=frames, constants=constants, probes=probes)
    flags |= dict(source=source and located(source), field=field)
    flags |= dict(shape=parse_shape(shape), dtype=dtype, time_axis=time_axis, channel_axis=channel_axis)
    flags |= dict(offset=offset, jitter=jitter, scales=scales, periodic=periodic or None)
    given = {name: value for name, value in flags.items() if value is not None}
    path = Path(system).expanduser()
    is_file = path.suffix.lower() == ".toml"
    recipe = Recipe.from_toml(path, **given) if is_file else Recipe.from_dict({"system": system, **given})
    dataset = generate(recipe, place(out), part := Shard.parse(shard))
    if part != WHOLE and (left := len(dataset.missing())):
        console.say(f"Shard {shard} is done. The others have {left} of {dataset.count} left.")
        return
    fields = ", ".join(dataset.attributes["channels"])
    kind = "trajectories" if dataset.holds_trajectories else "sequences"
    console.say(
        f"{out} holds {dataset.count} {kind} of {fields}: {dataset.grid[0]} frames of {dataset.grid[1:]} cells."
    )
