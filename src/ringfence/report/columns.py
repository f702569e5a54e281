"""Which of the input's columns a page may show. Those that the user had the fit ignore are never among them."""

from dataclasses import dataclass

from ringfence.data.names import match_names, role
from ringfence.triage.survey import Reading, ignored_columns

_IDENTIFYING = ("id", "time", "address", "source port")
_MOST_IDENTIFYING = 6


@dataclass(frozen=True)
class Identity:
    """The columns that tell a reader which row this is.

    Attributes:
        clock: when it happened.
        parties: who took part: a flow's addresses and port, or a payment's card.
        others: a flow's ids and further times. In other tables those may be birthdays, so they stay out.
    """

    clock: str | None = None
    parties: tuple[str, ...] = ()
    others: tuple[str, ...] = ()

    @classmethod
    def of(cls, reading: Reading, columns: list[str]) -> Identity:
        model = reading.model
        ports = [name for name in model.rules.schema.names if role(name) == "port"][:1]
        if model.summary is None:  # Bare rules do not say which columns were ignored.
            return cls(parties=tuple(ports))
        hidden = match_names(ignored_columns(model), columns).values()
        allowed = [name for name in columns if name not in hidden]

        others = []
        if model.meter or any(role(name) in ("port", "source port") for name in columns):
            others = [name for name in allowed if role(name) in _IDENTIFYING]
        metered = model.meter.columns if model.meter else {}
        ends = [metered[end] for end in ("source", "destination") if end in metered]
        addresses = ends or [name for name in others if role(name) == "address"][:2]
        entities = model.summary.entities or model.summary.likely_entities
        parties = tuple(match_names([*addresses, *ports, *entities], allowed).values())
        clock = reading.clock if reading.clock in allowed else None
        others = [name for name in others if name != clock and name not in parties]
        return cls(clock, parties, tuple(others[:_MOST_IDENTIFYING]))

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.clock, *self.parties, *self.others])))
