"""The detectors, by the names that the command line and the model file use. Each is imported on first use."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from ringfence.errors import InputError

if TYPE_CHECKING:
    from ringfence.detectors.base import Detector

DEFAULT = "relative-knn"
DETECTORS = {
    DEFAULT: "ringfence.detectors.knn:RelativeKNN",
    "knn": "ringfence.detectors.knn:KNN",
    "forest": "ringfence.detectors.forest:IsolationForest",
    "svdd": "ringfence.detectors.svdd:SVDD",
    "ocsvm": "ringfence.detectors.svdd:OneClassSVM",
    "autoencoder": "ringfence.detectors.neural:Autoencoder",
    "vae": "ringfence.detectors.neural:VAE",
}
# This one needs unlabelled rows beside the class, so only a fit with `like` chooses it.
CONTRAST = "contrast"
_LOADABLE = DETECTORS | {CONTRAST: "ringfence.detectors.contrast:Contrast"}


def detector_class(name: str) -> type[Detector]:
    """The class of the detector that has this name."""
    return resolve_name(_LOADABLE[name])


def default_detector(**params: Any) -> Detector:
    """The detector that `ringfence.fit` uses unless it is given another."""
    return detector_class(DEFAULT)(**params)


def from_state(state: dict[str, Any]) -> Detector:
    """The detector whose `to_state` gave `state`."""
    name = state.get("name") if isinstance(state, dict) else None
    if not isinstance(name, str) or name not in _LOADABLE:
        raise InputError(f"The stored detector is not one of {', '.join(_LOADABLE)}. Fit the model again.")
    return detector_class(name).from_state(state)
