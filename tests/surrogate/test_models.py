import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict
from numpy.testing import assert_allclose
from samples import random_parameters, smooth

from jvolsim.surrogate import MODELS, Architecture, build_model, levels


def count(model, *shape):
    shapes = jax.eval_shape(model.init, jax.random.key(0), np.zeros(shape, np.float32))
    return sum(leaf.size for leaf in jax.tree.leaves(shapes))


@pytest.mark.parametrize(
    ("name", "narrow", "wide", "volume"),
    [
        ("unet_base", 122_891, 31_050_371, 356_000),
        ("unet_mod", 282_391, 71_637_571, 816_140),
        ("convnext_unet", 191_571, 42_908_931, 339_608),
        ("sinenet", 266_811, 67_567_491, 774_160),
        ("unet_deep", 246_683, 62_476_163, 725_168),
        ("mwnet", 461_019, 117_100_419, 1_344_624),
    ],
)
def test_parameter_counts(name, narrow, wide, volume):
    assert count(build_model(name, width=4, out_channels=3), 1, 16, 16, 12) == narrow
    assert count(build_model(name, width=64, out_channels=3), 1, 16, 16, 12) == wide
    assert count(build_model(name, width=4, out_channels=4), 1, 16, 16, 16, 16) == volume


def test_each_further_wave_adds_its_closed_form():
    assert count(build_model("mwnet", 4, 3, waves=5), 1, 16, 16, 12) == 461_019 + 2 * (10_500 * 16 + 266 * 4)
    assert count(build_model("sinenet", 4, 3, waves=1), 1, 16, 16, 12) == 266_811 - (8242 * 16 + 315 * 4)


def test_one_wave_with_max_pooling_is_the_plain_unet():
    x = np.random.default_rng(0).standard_normal((1, 4, 4, 2), np.float32)
    plain, wave = build_model("unet_base", 2, levels=3), build_model("mwnet", 2, levels=3, waves=1, pooling="max")
    params = random_parameters(plain, x)
    assert str(jax.make_jaxpr(wave.apply)(params, x)) == str(jax.make_jaxpr(plain.apply)(params, x))


@pytest.mark.parametrize("name", MODELS)
def test_shifts_along_periodic_axes_commute_on_any_grid(name):
    """10 cells halve once, so shifts by 2 commute. 5 never halve, so all do. The bounded axis is odd too."""
    shape = (10, 5, 3) if name in ("mwnet", "convnext_unet") else (10, 3)
    model = build_model(name, 2, 2, levels=3, periodic=(True, True, False)[-len(shape) :], waves=None)
    x = np.random.default_rng(0).standard_normal((*shape, 3), np.float32)
    shift, axes = (2, 1)[: len(shape) - 1], tuple(range(len(shape) - 1))
    batch = np.stack([x, np.roll(x, shift, axes), np.roll(x, 1, -2)])
    y, shifted, across = jax.jit(model.apply)(random_parameters(model, batch), batch)
    assert y.shape == (*shape, 2)
    assert_allclose(shifted, np.roll(y, shift, axes), atol=2e-5 * np.abs(y).max())
    assert np.abs(across - np.roll(y, 1, -2)).max() > 0.01 * np.abs(y).max()


@pytest.mark.parametrize("name", MODELS)
def test_it_runs_under_pmap_and_in_bfloat16(name):
    model, x = build_model(name, 4, 2, levels=3, waves={"mwnet": 2, "sinenet": 1}.get(name)), smooth(0, (2, 4, 4, 3))
    params = random_parameters(model, x)
    mapped = jax.pmap(model.apply, in_axes=(None, 0))(params, x[:, None])
    assert len(mapped.devices()) == 2
    coarse = jax.tree.map(lambda leaf: leaf.astype(jnp.bfloat16), (params, x))
    whole, rounded = (jax.jit(model.apply)(*both) for both in ((params, x), coarse))
    assert_allclose(np.asarray(mapped)[:, 0], whole, atol=1e-4 * np.abs(whole).max())
    assert rounded.dtype == jnp.bfloat16
    assert np.std(np.float32(rounded) - whole) < 0.1 * whole.std()  # Eight bits, through some twenty layers.


def test_bicubic_has_keys_weights():
    spike = np.zeros((1, 6, 1, 1), np.float32)
    spike[0, 0] = 256
    doubled = {wraps: levels.bicubic(spike, wraps)[0, :, 0, 0] for wraps in (True, False)}
    assert_allclose(doubled[True], [225, 225, 67, -27, -9, 0, 0, 0, 0, -9, -27, 67], atol=1e-4)
    assert_allclose(doubled[False], [283, 198, 58, -27, -9, *[0] * 7], atol=1e-4)


@pytest.mark.parametrize(("wiring", "inputs"), [("latest", 2 * 8), ("all", 4 * 8), ("ladder", 2 * 8)])
def test_wirings(wiring, inputs):
    model = Architecture(width=4, levels=3, waves=3, wiring=wiring).build(1)
    shapes = flatten_dict(random_parameters(model, np.zeros((1, 4, 4, 1), np.float32))["params"], sep="/")
    assert shapes["wave2_up1/conv0/kernel"].shape[-2] == inputs
    assert ("wave1_down1/conv0/kernel" in shapes) == (wiring == "ladder")


def test_residual_wiring_passes_its_input_around_the_blocks():
    # With the norms at 0 the blocks give nothing, and what is left is affine.
    model, x = Architecture(width=4, levels=3, waves=2, wiring="residual").build(1), smooth(0, (1, 4, 4, 1))
    params = flatten_dict(random_parameters(model, x)["params"], sep="/")
    silenced = unflatten_dict({name: value * ("norm" not in name) for name, value in params.items()}, sep="/")
    zero, once, twice = jax.jit(model.apply)({"params": silenced}, np.concatenate([0 * x, x, 2 * x]))
    assert np.abs(once - zero).max() > 1e-2
    assert_allclose(twice - zero, 2 * (once - zero), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("unet", {}, "Unknown model"),
        ("unet_base", {"waves": 2}, "no choice of waves"),
        ("mwnet", {"levels": 2}, "3 to 10"),
        ("mwnet", {"width": 0}, "width of 1"),
        ("mwnet", {"width": 4096}, "limit"),
        ("mwnet", {"pooling": "mean"}, "average, max"),
    ],
)
def test_refuses_what_it_cannot_build(name, options, message):
    with pytest.raises(ValueError, match=message):
        build_model(name, **options)
