"""Recovers a solver's parameters by differentiating through `lax.scan` and the metric, from starts where MSE stalls.

A ring of dye is carried by an unknown flow. Each first guess leaves it 22 cells from the observed ring, where they do
not touch, so MSE cannot tell which way is better. The metric's coarse scales see both, and draw one to the other.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jvolsim

SIZE, STEPS, ITERATIONS = 64, 40, 200
TRUTH = np.array([0.15, 0.1], np.float32)
ANGLES = np.linspace(0, 2 * np.pi, 8, endpoint=False, dtype=np.float32)
GUESSES = TRUTH + 22 / STEPS * np.stack([np.cos(ANGLES), np.sin(ANGLES)], axis=1)

x, y = np.indices((SIZE, SIZE), np.float32) - SIZE / 2
start = np.exp(-((np.hypot(x, y) - 7) ** 2) / 6)


def simulate(velocity):
    """∂u/∂t + velocity·∇u = 0 on a periodic grid, by the Lax–Wendroff scheme along each axis in turn."""

    def step(u, _):
        for axis, c in enumerate(velocity):
            behind, ahead = jnp.roll(u, 1, axis), jnp.roll(u, -1, axis)
            u = u - c / 2 * (ahead - behind) + c**2 / 2 * (ahead - 2 * u + behind)
        return u, None

    return jax.lax.scan(step, start, length=STEPS)[0]


def fit(measure):
    """From all the guesses at once."""
    optimizer = optax.adam(optax.cosine_decay_schedule(0.02, ITERATIONS))

    @jax.jit
    def improve(velocities, state):
        gradients = jax.vmap(jax.grad(lambda velocity: measure(simulate(velocity))))(velocities)
        updates, state = optimizer.update(gradients, state)
        return velocities + updates, state

    velocities, state = GUESSES, optimizer.init(GUESSES)
    for _ in range(ITERATIONS):
        velocities, state = improve(velocities, state)
    return np.asarray(velocities)


observed = simulate(TRUTH)
measures = {"MSE": lambda u: jnp.mean((u - observed) ** 2), "VolSiM": jvolsim.load_metric().against(observed)}
misses = {name: STEPS * np.linalg.norm(fit(measure) - TRUTH, axis=1) for name, measure in measures.items()}
print("Cells between the fitted ring and the observed one, from each guess:")
for name, cells in misses.items():
    print(f"{name:7}", *(f"{miss:6.2f}" for miss in cells))
