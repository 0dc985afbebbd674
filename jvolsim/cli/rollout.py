"""jvolsim rollout"""

from pathlib import Path

from jvolsim.buckets import place
from jvolsim.cli import console
from jvolsim.cli.arguments import ReadingFlags

_VALUES_AT_ONCE = 2**24
_STEPS_AT_ONCE = 64


def main(
    run: str,
    start: str,
    /,
    *,
    steps: int,
    out: Path,
    trajectory: int = 0,
    frame: int = -1,
    flags: ReadingFlags = ReadingFlags(),  # noqa: B008
    overwrite: bool = False,
) -> int:
    """Predict forward with a surrogate, writing as it goes. The exit status is 1 if it diverges.

    Args:
        run: A run folder from `train surrogate`, or its surrogate.npz.
        start: A state, or trajectories in any form that training takes.
        steps: Frames to predict.
        out: A .npy, a netCDF .nc or a .zarr folder, for the predicted frames alone.
        trajectory: Which trajectory of the start, from 0, or from -1 for the last.
        frame: The last frame of it that is known.
        overwrite: Replace an existing file.
    """
    import numpy as np

    from jvolsim import progress
    from jvolsim.data import windows, writing
    from jvolsim.data.field import TIME
    from jvolsim.data.trajectories import open_for
    from jvolsim.surrogate import errors, storage

    if steps < 1:
        raise ValueError(f"--steps must be 1 or more, got {steps}.")
    writer = writing.writer_for(out)
    console.require_writable(out, overwrite=overwrite, inputs=[Path(start), Path(run)])
    surrogate, origin = storage.read(place(run))
    data = open_for(surrogate, origin, [start], flags.given())
    if not -len(data.runs) <= trajectory < len(data.runs):
        raise ValueError(f"There is no trajectory {trajectory}: {start} holds {data}.")
    known = data.runs[trajectory]
    if not surrogate.history <= (end := frame + 1 + known.shape[0] * (frame < 0)) <= known.shape[0]:
        raise ValueError(
            f"The surrogate needs {surrogate.history} frames up to frame {frame}, "
            f"and {known.name} has {known.shape[0]} in all."
        )
    frames = np.concatenate([*windows.checked(known.isel({TIME: slice(end - surrogate.history, end)}), data.fields)])
    state = first = surrogate.scales.standard(frames)
    # Pieces of one length share their compiled code.
    pieces = -(-steps // np.clip(_VALUES_AT_ONCE // frames[0].size, 1, _STEPS_AT_ONCE))
    length, dtype = int(-(-steps // pieces)), np.result_type(frames.dtype, np.float32)
    with writer(out, writing.Description(surrogate.fields, data.grid, dtype, origin["time_step"])) as append:
        for done in progress.track(range(0, steps, length), "Rolling out"):
            new = np.asarray(surrogate.stepper.rollout(surrogate.params, state, length))[: steps - done]
            diverged = errors.first_diverged(new, first[-1])
            append(surrogate.scales.physical(new[:diverged]).astype(dtype))
            if diverged is not None:
                console.say(
                    f"The rollout diverged at step {done + diverged + 1}. {out} holds the {done + diverged} before it."
                )
                return 1
            state = np.concatenate([state, new])[-surrogate.history :]
    console.say(f"{out} holds {steps} frames of {', '.join(surrogate.fields)}.")
    return 0
