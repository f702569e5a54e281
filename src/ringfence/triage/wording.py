"""A candidate and its evidence, as the incident that a person reads."""

from ringfence._support.wording import count
from ringfence.export.incident import predicate
from ringfence.network.meters import ICMP, Meter, protocol_number
from ringfence.rules.incidents import Block, Incident
from ringfence.rules.signature import Signature
from ringfence.rules.text import spell
from ringfence.triage.candidate import Candidate
from ringfence.triage.clock import as_date, when
from ringfence.triage.evidence import MOST_PARTIES, Evidence

_PARTIES_LISTED = 10


def incident_of(number: int, candidate: Candidate, index: int, evidence: Evidence, meter: Meter | None) -> Incident:
    """`index` is the candidate's place in the `evidence`."""
    rows = evidence.size(index)
    first, last = map(as_date, evidence.span(index))
    sources = evidence.busiest(index, "source")
    targets = evidence.busiest(index, "destination")
    service = _service(candidate, index, evidence, meter)
    return Incident(
        incident=number,
        kind=candidate.kind,
        summary=_summary(candidate, rows, when(first, last), sources, targets, service),
        where=predicate(candidate.signature),
        rows=rows,
        expected=round(float(candidate.expected), 1),
        first=first,
        last=last,
        sources=tuple(sources[:_PARTIES_LISTED]),
        targets=tuple(targets[:_PARTIES_LISTED]),
        source_count=len(sources),
        target_count=len(targets),
        baseline_rows=candidate.baseline_rows,
        signature=candidate.signature,
        block=_block(candidate.signature, meter, evidence.busiest(index, "protocol")) if meter else None,
        meter=meter.name if meter else None,
    )


def _service(candidate: Candidate, index: int, evidence: Evidence, meter: Meter | None) -> str:
    """What most of the rows are, where the signature does not say. Meters put ICMP's codes in the place of ports."""
    named = {meter.quantity(term.column) for term in candidate.signature.terms} if meter else set()
    protocols, ports = (evidence.most_rows_have(index, role) for role in ("protocol", "port"))
    if len(protocols) == 1 and protocol_number(protocols[0]) in ICMP:
        return "" if "protocol" in named else "over ICMP"
    if not ports or "port" in named:
        return ""
    are_all = len(ports) == len(evidence.busiest(index, "port"))
    return f"{'' if are_all else 'mostly '}on port {' or '.join(ports)}"


def _summary(candidate: Candidate, rows: int, time: str, sources: list[str], targets: list[str], service: str) -> str:
    ends = " ".join(filter(None, [_party("from", sources, "source"), _party("to", targets, "host"), service]))
    if candidate.kind == "surge":
        expected = round(candidate.expected)
        claim = f"{count(rows, 'row')} with {candidate.signature}"
        usual = f"the baseline predicts about {expected:,}" if expected else "the baseline predicts none"
    elif candidate.kind in ("row", "entity"):
        claim = " of ".join(filter(None, [count(rows, "row"), candidate.usual]))
        usual = candidate.claim if rows == 1 else f"in the worst, {candidate.claim}"
    else:
        claim, usual = candidate.claim, candidate.usual
        against = _party("against", targets, "host") if len(targets) <= 2 else ""
        ends = f"{against} {service}".strip() if candidate.kind == "source" else ""
    return (
        f"{', '.join(filter(None, [claim, ends, time]))}{':' if candidate.kind in ('row', 'entity') else ';'} {usual}."
    )


def _party(preposition: str, values: list[str], noun: str) -> str:
    if len(values) <= 2:
        return f"{preposition} {' and '.join(map(spell, values))}" if values else ""
    return f"{preposition} {'at least ' if len(values) == MOST_PARTIES else ''}{count(len(values), noun)}"


def _block(signature: Signature, meter: Meter, protocols: list[str]) -> Block | None:
    """None unless the signature lists only addresses, ports and protocols, which a filter sees in the first packet."""
    listed = {meter.quantity(term.column): term.values for term in signature.terms if term.values and not term.missing}
    ends = [listed.pop(end, ()) for end in ("source", "destination", "port", "protocol")]
    if sum(map(bool, ends)) < len(signature.terms):
        return None
    sources, destinations, ports, named_protocols = ends
    addresses = tuple(map(str, sources)), tuple(map(str, destinations))
    return Block(*addresses, tuple(map(int, ports)), tuple(sorted(protocols)), bool(named_protocols))
