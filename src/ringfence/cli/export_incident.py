"""`ringfence export --incident`."""

from pathlib import Path
from typing import Any

from ringfence.cli.options import flag
from ringfence.cli.terminal import note
from ringfence.errors import InputError

_OPTIONS = {"sql": ("dialect", "table"), "sigma": ("table",)}


def incident_text(path: Path, number: int, target: str, options: dict[str, Any]) -> str:
    """The export of one incident in a file from `triage`. It notes what that would have hit in the baseline."""
    from ringfence.export import incident as hunting
    from ringfence.export import incident_block
    from ringfence.rules.incidents import IncidentFile

    if foreign := [flag(name) for name in options if name not in _OPTIONS.get(target, ("enforce",))]:
        raise InputError(f"An incident's export to {target} has no use for {', '.join(foreign)}.")
    incident = IncidentFile.load(path).numbered(number)
    if target == "sql":
        text = hunting.sql(incident, **options)
    elif target == "sigma":
        text = hunting.sigma(incident, **options)
    else:
        text = incident_block.write(incident, target, **options)
    note(hunting.baseline_hits(incident), "yellow" if incident.baseline_rows else "dim")
    if target not in _OPTIONS and incident.baseline_rows != 0 and not options.get("enforce"):
        note("So the rule only counts. To make it drop, add --enforce.", "yellow")
    return text
