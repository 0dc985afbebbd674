"""Kernels that look the same from every direction, so that turning or mirroring both fields changes no distance.

Each is a mix of a few fixed filters: a Gaussian that passes the mean, and differences of Gaussians that pass one band
each. Training only the mix also makes steps meaningful: each changes a gain, not one of 125 taps. And
Gaussians are separable, so such a network runs three times as fast.
"""

import functools

import numpy as np
from jaxtyping import Float

_WIDTHS = {3: (1.2, 0.3), 4: (1.3, 0.4), 5: (2.0, 0.8, 0.3), 12: (4.0, 2.0, 1.0)}
"""The Gaussians' standard deviations, by the number of taps."""

BAND_GAIN = 6  # Makes a band of a typical field about as large as the field.
_TOLERANCE = 1e-5  # Of a kernel's largest tap. Thousands of steps in float32 stray by about 1e-6.


@functools.cache
def lines(taps: int, *, halving: bool) -> Float[np.ndarray, "filter taps"]:
    """The Gaussians along one axis, the widest first. Each sums to 1.

    A layer that halves the grid leaves out its first tap. It is then centred between two cells, as a mirror needs.
    """
    used = taps - halving
    bells = [np.exp(-0.5 * ((np.arange(used) - (used - 1) / 2) / width) ** 2) for width in _WIDTHS[used]]
    return np.array([np.pad(bell / bell.sum(), (taps - used, 0)) for bell in bells])


def blurs(taps: int, *, halving: bool) -> Float[np.ndarray, "filter taps taps taps"]:
    return np.einsum("kx,ky,kz->kxyz", *[lines(taps, halving=halving)] * 3)


@functools.cache
def unblurs(taps: int, *, halving: bool) -> Float[np.ndarray, "filter taps taps taps"]:
    """The dual of `blurs`: summed against a kernel, it gives how much of each is in it."""
    basis = blurs(taps, halving=halving)
    return np.linalg.pinv(basis.reshape(len(basis), -1)).T.reshape(basis.shape)


def holds(kernel: Float[np.ndarray, "taps taps taps c_in c_out"], *, halving: bool) -> bool:
    """Whether the kernel is a mix of the Gaussians."""
    mix = np.tensordot(unblurs(len(kernel), halving=halving), kernel, 3)
    rest = kernel - np.tensordot(blurs(len(kernel), halving=halving), mix, (0, 0))
    return bool(np.abs(rest).max() <= _TOLERANCE * np.abs(kernel).max())


@functools.cache
def filters(taps: int, *, halving: bool) -> Float[np.ndarray, "filter taps taps taps"]:
    """The low-pass filter, then the bands from coarse to fine."""
    basis = blurs(taps, halving=halving)
    return np.concatenate([basis[:1], BAND_GAIN * np.diff(basis, axis=0)]).astype(np.float32)


def sharpest(count: int) -> Float[np.ndarray, " filter"]:
    """The mix of `count` filters that blurs the least."""
    return np.array([1, *[1 / BAND_GAIN] * (count - 1)])
