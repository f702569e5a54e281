"""What triage compares new rows with. It is data, and is stored in the baseline file."""

import io
from dataclasses import dataclass

import numpy as np
import polars as pl

from ringfence._support.storage import State
from ringfence.network.traffic import Traffic

# The least and the greatest size of the sample. A wider table keeps fewer rows.
_SAMPLE_ROWS = (2000, 20_000)
_SAMPLE_CELLS = 2_000_000


@dataclass(frozen=True)
class Hosts:
    """The past of flows that lasted so many `seconds`: tables as `Traffic` gives them."""

    sources: pl.DataFrame
    pairs: pl.DataFrame
    destinations: pl.DataFrame
    seconds: float

    @classmethod
    def of(cls, traffic: Traffic) -> Hosts:
        return cls(traffic.sources(), traffic.pairs(), traffic.known_destinations(), traffic.seconds)


@dataclass(frozen=True)
class Past:
    """A `sample` of so many baseline `rows`, with each one's time in `seconds` where there is a clock.

    The sample has the features and, for flows, the addresses.
    """

    rows: int
    sample: pl.DataFrame
    seconds: np.ndarray | None
    hosts: Hosts | None

    @classmethod
    def of(cls, total: int, rows: pl.DataFrame, seconds: np.ndarray | None, traffic: Traffic | None) -> Past:
        """From a uniform sample of `total` rows, which may be larger than what is kept."""
        size = int(np.clip(_SAMPLE_CELLS // rows.width, *_SAMPLE_ROWS))
        kept = np.sort(np.random.default_rng(0).permutation(rows.height)[:size])
        hosts = Hosts.of(traffic) if traffic else None
        return cls(total, rows[kept], None if seconds is None else seconds[kept], hosts)

    @property
    def weight(self) -> float:
        """How many rows each sampled one stands for."""
        return self.rows / self.sample.height

    def to_state(self) -> State:
        hosts = None
        if self.hosts:
            tables = self.hosts.sources, self.hosts.pairs, self.hosts.destinations
            hosts = {"tables": [stored(table) for table in tables], "seconds": self.hosts.seconds}
        return {"rows": self.rows, "sample": stored(self.sample), "seconds": self.seconds, "hosts": hosts}

    @classmethod
    def from_state(cls, state: State) -> Past:
        hosts = None
        if state["hosts"]:
            sources, pairs, destinations = map(restored, state["hosts"]["tables"])
            hosts = Hosts(sources, pairs, destinations, float(state["hosts"]["seconds"]))
        return cls(int(state["rows"]), restored(state["sample"]), state["seconds"], hosts)


def stored(table: pl.DataFrame) -> np.ndarray:
    """The bytes of a Parquet file."""
    content = io.BytesIO()
    table.rechunk().write_parquet(content, statistics=False)
    return np.frombuffer(content.getvalue(), np.uint8)


def restored(content: np.ndarray) -> pl.DataFrame:
    return pl.read_parquet(content.tobytes())
