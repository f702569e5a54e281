"""Detectors that learn to rebuild normal rows from a short code. Only training needs the `neural` extra."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, ClassVar

import numpy as np

from ringfence._support.parallel import map_blocks
from ringfence._support.parameters import require_count, require_range
from ringfence.detectors.base import Detector
from ringfence.detectors.neural_network import Network, layer_shapes
from ringfence.detectors.stored import require, stored_array
from ringfence.errors import InputError

LARGEST = 1e100  # its square is finite
MOST_HELD_OUT = 10_000  # rows; otherwise a fifth
FEW_ROWS = 2_000  # below this, a fifth is too few to set a threshold on, and every row is scored by cross-fitting


class _Rebuilder(Detector):
    _stored = ("sizes_", "encoder_", "decoder_", "noise_", "origin_", "unit_", "losses_")
    _is_variational: ClassVar[bool]

    def __init__(
        self,
        *,
        hidden: Sequence[int] | None = None,
        epochs: int = 100,
        batch_size: int | None = None,
        learning_rate: float = 0.003,
        patience: int = 8,
        false_alarm_rate: float = 0.01,
        contamination: float = 0.0,
        scale: str | None = "auto",
        random_state: Any = None,
    ) -> None:
        self.hidden = hidden
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.patience = patience
        self.false_alarm_rate = false_alarm_rate
        self.contamination = contamination
        self.scale = scale
        self.random_state = random_state

    def _require_valid_params(self) -> None:
        if self.hidden is not None:
            if not isinstance(self.hidden, list | tuple) or not self.hidden:
                raise InputError(f"hidden must list the encoder's layer sizes, as in (32, 8), but is {self.hidden!r}.")
            for size in self.hidden:
                require_count("Each size in hidden", size)
        if self.batch_size is not None:
            require_count("batch_size", self.batch_size)
        require_count("epochs", self.epochs)
        require_count("patience", self.patience)
        require_range("learning_rate", self.learning_rate, 1e-9, 1)

    def _fit(self, points: np.ndarray, negatives: np.ndarray, rng: np.random.Generator) -> None:
        self._train(points, rng)

    def _fit_and_score(self, points: np.ndarray, negatives: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if len(points) < FEW_ROWS:
            return super()._fit_and_score(points, negatives, rng)
        scores = np.full(len(points), np.nan)
        held_out = self._train(points, rng)
        scores[held_out] = self._score(points[held_out])
        return scores

    def _train(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Fit, and give the indices of the points that were held out to decide when to stop."""
        if not (find_spec("jax") and find_spec("optax")):
            raise InputError(f"Training the {type(self).__name__} needs JAX: pip install 'ringfence[neural]'")
        from ringfence.detectors.neural_training import train

        # One unit for all columns lets a network train on unscaled points too, and keeps their proportions.
        points = points.clip(-LARGEST, LARGEST)
        self.origin_ = points.mean(axis=0)
        self.unit_ = float(np.sqrt(points.var(axis=0).mean())) or 1.0
        self.sizes_ = [points.shape[1], *map(int, self.hidden or _hidden_for(points.shape[1]))]
        held_out, kept = np.split(rng.permutation(len(points)), [min(len(points) // 5, MOST_HELD_OUT)])
        rows = self._standard(points)
        network, self.losses_ = train(
            Network.random(self.sizes_, self._is_variational, rng),
            rows[kept],
            rows[held_out if len(held_out) else kept],
            rng,
            epochs=self.epochs,
            batch_size=min(self.batch_size or (32 if len(points) < FEW_ROWS else 128), max(len(kept), 32)),
            learning_rate=self.learning_rate,
            patience=self.patience,
        )
        self.encoder_, self.decoder_, self.noise_ = network
        return held_out

    def _standard(self, points: np.ndarray) -> np.ndarray:
        return ((points.clip(-LARGEST, LARGEST) - self.origin_) / self.unit_).clip(-LARGEST, LARGEST)

    def _score(self, points: np.ndarray) -> np.ndarray:
        network = Network(self.encoder_, self.decoder_, self.noise_)
        scores = np.empty(len(points))

        def score(block: slice) -> None:
            scores[block] = network.loss(np, self._standard(points[block]))

        map_blocks(score, len(points), 1024)
        return scores

    def _restore(self, width: int) -> None:
        sizes = self.sizes_
        require(isinstance(sizes, list) and len(sizes) > 1 and sizes[0] == width)
        require(all(isinstance(size, int) and size > 0 for size in sizes))
        require(isinstance(self.unit_, float) and self.unit_ > 0 and (self.noise_ is not None) == self._is_variational)
        arrays = [stored_array(self.origin_, np.float64, width)]
        if self._is_variational:
            arrays.append(stored_array(self.noise_, np.float32, width))
        for layers, shapes in zip(
            (self.encoder_, self.decoder_), layer_shapes(sizes, self._is_variational), strict=True
        ):
            require(isinstance(layers, list) and len(layers) == len(shapes))
            arrays += [stored_array(layer, np.float32, *shape) for layer, shape in zip(layers, shapes, strict=True)]
        require(all(np.isfinite(array).all() for array in arrays))


class Autoencoder(_Rebuilder):
    """Scores a row by the mean squared error with which a network rebuilds it.

    `hidden` lists the encoder's layers, the last being the code; the decoder mirrors them. By default they are sized
    from the data. Training stops after `patience` epochs without progress on held-out rows, or after `epochs`;
    `losses_` has each epoch's held-out loss. It sees broken relations between columns well, and a gap between
    clusters poorly.

    For w encoded columns the default layers have 2w units (from 32 to 128), half of that, and w/4 (at most 16). Known
    anomalies in `fit(X, y)` are left out of training, but do not shape the network. Each process compiles the training
    step once for each shape of network, which takes a second or two.

    >>> x = np.random.default_rng(0).uniform(-1, 1, 2000)
    >>> detector = Autoencoder(random_state=0).fit(np.c_[x, 2 * x])
    >>> detector.is_anomaly(np.array([[0.5, 1.0], [0.5, -1.0]])).tolist()
    [False, True]
    """

    name = "autoencoder"
    _is_variational = False


class VAE(_Rebuilder):
    """A variational autoencoder (Kingma and Welling, 2014), with the parameters of `Autoencoder`.

    It learns how noisy each column is. The score is the negative evidence lower bound at the code's mean, so a row
    scores high if it is rebuilt badly or if its code is unlikely, and always scores the same.

    >>> x = np.random.default_rng(0).uniform(-1, 1, 2000)
    >>> detector = VAE(random_state=0).fit(np.c_[x, 2e9 * x])
    >>> detector.is_anomaly(np.array([[0.5, 1e9], [0.5, -1e9]])).tolist()
    [False, True]
    """

    name = "vae"
    _is_variational = True


def _hidden_for(width: int) -> tuple[int, ...]:
    """A code narrower than the rows, so that the network cannot just copy them."""
    outer = min(max(2 * width, 32), 128)
    return outer, outer // 2, min(-(-width // 4), 16)
