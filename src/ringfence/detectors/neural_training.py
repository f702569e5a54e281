"""Training, the only part of the networks that needs JAX."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ringfence._support.progress import task
from ringfence.detectors.neural_network import Network
from ringfence.errors import InputError

_STEPS_A_CALL = 64  # fixed, so that one compiled program serves any number of rows
_PROGRESS = 0.995  # an epoch counts as better if it takes the held-out loss below this share of the best
_OPTIMISER = optax.flatten(optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam()))


def train(
    network: Network,
    rows: np.ndarray,
    held_out: np.ndarray,
    rng: np.random.Generator,
    *,
    epochs: int,
    batch_size: int,
    learning_rate: float,
    patience: int,
) -> tuple[Network, list[float]]:
    """The network at its best epoch, and each epoch's loss on `held_out`.

    Stops after `patience` epochs without progress, and halves the learning rate on the way there.
    """
    rows = rows.astype(np.float32)
    held_out = held_out.astype(np.float32)
    # Adam starts from zeros. Making them in NumPy spares compiling a program for each.
    state = jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), jax.eval_shape(_OPTIMISER.init, network))
    steps = -(-len(rows) // batch_size)
    code = len(network.decoder[0]) - 1
    best = network
    losses = []
    to_beat = np.inf
    stalled = 0
    with task("Training the network", epochs) as advance:
        for _ in range(epochs):
            order = np.resize(rng.permutation(len(rows)), (steps, batch_size))  # the last batch wraps round
            for first in range(0, steps, _STEPS_A_CALL):
                batches = order[first : first + _STEPS_A_CALL]
                inputs = np.zeros((_STEPS_A_CALL, batch_size, rows.shape[1]), dtype=np.float32)
                draws = np.zeros((_STEPS_A_CALL, batch_size, 0 if network.noise is None else code), dtype=np.float32)
                inputs[: len(batches)] = rows[batches]
                rng.standard_normal(dtype=np.float32, out=draws[: len(batches)])
                network, state = _descend(network, state, inputs, draws, len(batches), float(learning_rate))
            trained = jax.tree.map(np.array, network)
            # The root keeps a few wild rows from deciding when to stop.
            losses.append(float(np.sqrt(trained.loss(np, held_out).clip(0)).mean() ** 2))
            advance(1)
            if not np.isfinite(losses[-1]):
                raise InputError(f"Training diverged. Give a learning_rate below {learning_rate:g}.")
            if losses[-1] == min(losses):
                best = trained
            to_beat, stalled = (losses[-1] * _PROGRESS, 0) if losses[-1] < to_beat else (to_beat, stalled + 1)
            if stalled == patience:
                break
            if stalled and stalled % 3 == 0:
                learning_rate /= 2
    return best, losses


@jax.jit
def _descend(network: Network, state: Any, inputs: Any, draws: Any, steps: int, rate: float) -> tuple[Network, Any]:
    def step(number: int, carried: tuple[Network, Any]) -> tuple[Network, Any]:
        network, state = carried
        slopes = jax.grad(lambda trial: trial.loss(jnp, inputs[number], draws[number]).mean())(network)
        direction, state = _OPTIMISER.update(slopes, state)
        return jax.tree.map(lambda weights, change: weights - rate * change, network, direction), state

    return jax.lax.fori_loop(0, steps, step, (network, state))
