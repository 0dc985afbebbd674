"""Picks the strongest compression that leaves a file of yours close to the original, at every time step.

    python examples/choose_compression.py temperature.nc --field TS --limit 0.05

The codec rounds each value to a few bits of its mantissa, and packs the result with Zstandard. Zarr has both.
"""

import argparse

import numcodecs
import numpy as np

import jvolsim

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("file")
parser.add_argument("--field")
parser.add_argument("--limit", type=float, default=0.05, help="of `relative`, for which 1 is an unrelated field")
arguments = parser.parse_args()
original = jvolsim.read_field(arguments.file, arguments.field)


def rounded(values, bits):
    codec = numcodecs.BitRound(bits)
    return codec.decode(codec.encode(values.astype(np.float32))).reshape(values.shape)


def ratio(bits):
    values = rounded(np.asarray(original), bits)
    return values.nbytes / len(numcodecs.Zstd(9).encode(numcodecs.Shuffle(4).encode(values)))


# `mapped` keeps the names of the axes, so time is still scored step by step.
candidates = {bits: original.mapped(lambda values, _, bits=bits: rounded(values, bits)) for bits in range(2, 20, 2)}
ranking = jvolsim.compare(original, {f"{bits} bits": field for bits, field in candidates.items()})
worst = {bits: np.nanmax(result.steps["relative"]) for bits, result in zip(candidates, ranking.results, strict=True)}

print("bits  compression  relative, at the worst step")
for bits, relative in worst.items():
    print(f"{bits:4}  {ratio(bits):10.1f}×  {relative:.4f}")
chosen = min((bits for bits, relative in worst.items() if relative <= arguments.limit), default=None)
print(f"Keep {chosen} bits." if chosen else "No level is within the limit.")
