"""The metric as the loss of a solver that knows nothing of it: fits the viscosity and drag of exponax's 2D turbulence.

exponax has its channels first, and takes its constants when a stepper is built. Both are dealt with inside the loss.
"""

import exponax
import jax
import jax.numpy as jnp
import numpy as np
import optax

import jvolsim

SIZE, STEPS, ITERATIONS = 48, 25, 120
TRUTH, GUESS = np.array([0.004, 0.3], np.float32), np.array([0.02, 0.05], np.float32)

start = 8 * exponax.ic.RandomTruncatedFourierSeries(2, cutoff=5, max_one=True)(SIZE, key=jax.random.key(0))


def simulate(constants):
    """The vorticity after one unit of time, as a scalar plane."""
    viscosity, drag = constants
    stepper = exponax.stepper.NavierStokesVorticity(2, 2 * np.pi, SIZE, 1 / STEPS, diffusivity=viscosity, drag=-drag)
    return exponax.repeat(stepper, STEPS)(start)[0]


distance = jvolsim.load_metric().against(simulate(TRUTH))
optimizer = optax.adam(optax.cosine_decay_schedule(0.15, ITERATIONS))


@jax.jit
def improve(logarithms, state):
    value, gradient = jax.value_and_grad(lambda p: distance(simulate(jnp.exp(p))))(logarithms)
    updates, state = optimizer.update(gradient, state)
    return logarithms + updates, state, value


logarithms = jnp.log(GUESS)
state = optimizer.init(logarithms)
for iteration in range(1, ITERATIONS + 1):
    logarithms, state, value = improve(logarithms, state)
    if iteration % 20 == 0:
        fitted = np.exp(logarithms)
        print(f"iteration {iteration:3}: distance {value:.4f}, viscosity {fitted[0]:.5f}, drag {fitted[1]:.4f}")
print(f"The truth has viscosity {TRUTH[0]:.5f} and drag {TRUTH[1]:.4f}.")
