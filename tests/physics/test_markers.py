import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jvolsim.physics import clouds, markers

KEY = jax.random.key(0)


def one_body(**changes):
    path = {"start": np.float32([[40, 64, 64]]), "end": np.float32([[80, 64, 64]]), "radius": np.float32([20])}
    return path | {"present": [True], "soft": False, "noisy": False, "noise": 0.25, "position": 0.55} | changes


@pytest.mark.parametrize(("kind", "volume"), [(1.0, 4 / 3 * np.pi * 20**3), (0.0, (2 * 0.85 * 20) ** 3)])
def test_a_shape_has_its_volume_and_its_place(kind, volume):
    marker = np.asarray(jax.jit(lambda: markers.shapes(KEY, one_body(kind=[kind]), size=64))()["marker"])
    assert_allclose(8 * marker.sum(), volume, rtol=0.02)  # Cells on a box's edges count half, not a quarter.
    assert_allclose(np.average(2 * np.arange(64) + 1, weights=marker.sum(axis=(1, 2, 3))), 62, atol=0.05)


def test_a_wave_follows_its_equation():
    start = np.float32([[1, 65, 65]])
    marker = jax.jit(lambda: markers.waves(KEY, one_body(kind=[0.5], start=start, position=0.0), size=64))()["marker"]
    p = 2 * np.arange(64)
    assert_allclose(marker[:, 32, 32, 0], np.cos(0.2 * p) * np.exp(-3.7 * p / 20), atol=1e-6)


def test_paths_are_long_and_clear_of_the_walls():
    drawn = jax.jit(jax.vmap(markers.sample_shapes))(jax.random.split(KEY, 300))
    lengths = np.linalg.norm(drawn["end"] - drawn["start"], axis=-1)
    assert lengths.min() > 0.3 * 128
    assert np.all(np.abs(np.stack([drawn["start"], drawn["end"]]) - 64).max(axis=(0, 3)) <= 64 - lengths / 4 + 1e-3)
    assert set(np.sum(drawn["present"], axis=1).tolist()) == {1, 2, 3, 4, 5}


def test_clouds_have_unit_variance_and_drift_as_far_as_they_travel():
    plain = dict(bend=0, threshold=-100.0, solid=0.0, tilt=np.zeros(3), churn=0.0, noise=0.0, outer=0.2, inner=0.02)
    plain |= {"travel": np.float32([0.25, 0, 0]), "peaked": 1.0, "stretch": np.ones(3)}
    at = jax.jit(
        lambda time: clouds.simulate(KEY, clouds.sample_parameters(KEY) | plain | {"time": time}, size=16, channels=1)
    )
    start, end = at(0.0)["values"], at(1.0)["values"]
    assert_allclose(start.var(), 1, rtol=0.15)  # Half of one period, of a few hundred modes.
    assert_allclose(end[4:], start[:-4], atol=1e-4)
