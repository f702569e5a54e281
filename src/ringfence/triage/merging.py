"""One incident for one event, however many searches saw it, and the most important first.

Of incidents that have most of their rows in common, the most specific stays. A surge takes in three or more hosts
within it, unless they scan. A surge that a few hosts explain gives way to them.
"""

from math import log10

from ringfence.triage.candidate import Candidate
from ringfence.triage.evidence import Evidence
from ringfence.triage.surges import TIMES_EXPECTED

_MOSTLY = 0.8
# Where a surge holds the incidents of this many hosts, the surge is the event.
_MANY_HOSTS = 3
HIGHEST_TIMES = 100  # Beyond so many times the usual, only its size makes an incident more important.
_SPECIFIC_FIRST = ("pair", "source", "surge", "entity", "row")


def chosen(candidates: list[Candidate], evidence: Evidence) -> list[int]:
    """The indices of the candidates that stay, by importance."""
    merger = _Merger(candidates, evidence)
    merger.drop_repeats()
    merger.settle_sources_and_pairs()
    merger.settle_surges_and_hosts()
    merger.drop_covered_rows()
    return sorted(merger.kept, key=lambda index: (-merger.importance(index), index))


class _Merger:
    def __init__(self, candidates: list[Candidate], evidence: Evidence) -> None:
        self.candidates = candidates
        self.evidence = evidence
        self.sizes = [evidence.size(index) for index in range(len(candidates))]
        self.kept = {index for index, size in enumerate(self.sizes) if size}

    def importance(self, index: int) -> float:
        """It grows with the number of unexpected rows, and with how unusual they are."""
        candidate = self.candidates[index]
        unexpected = max(self.sizes[index] - candidate.expected, 1)
        return log10(unexpected) + log10(min(candidate.times, HIGHEST_TIMES))

    def drop_repeats(self) -> None:
        """Of two candidates with nearly the same rows, the more specific stays; or else the one found first."""
        order = sorted(self.kept, key=lambda index: (_SPECIFIC_FIRST.index(self.candidates[index].kind), index))
        for place, index in enumerate(order):
            earlier = (other for other in order[:place] if other in self.kept)
            if any(self._lies_in(index, {other}) and self._lies_in(other, {index}) for other in earlier):
                self.kept.remove(index)

    def settle_sources_and_pairs(self) -> None:
        """A source that is odd through its pairs is told by them. One that is odd as a whole takes them in."""
        for source in self._of("source"):
            candidate, size = self.candidates[source], self.sizes[source]
            pairs = {pair for pair in self._of("pair") if self.evidence.shared(pair, {source})}
            if not candidate.is_scan and self.evidence.shared(source, pairs) >= (size - candidate.expected) / 2 > 0:
                self.kept.remove(source)
            elif candidate.expected <= (1 - _MOSTLY) * size:
                self.kept -= {pair for pair in pairs if self._lies_in(pair, {source})}

    def settle_surges_and_hosts(self) -> None:
        """A surge by many hosts takes them in, but for scans. A surge that a few hosts explain gives way to them."""
        for surge in self._of("surge"):
            hosts = self._of("source", "pair")
            inside = {host for host in hosts if self._lies_in(host, {surge}) and not self.candidates[host].is_scan}
            if len(inside) >= _MANY_HOSTS:
                self.kept -= inside
                continue
            rest = self.sizes[surge] - self.evidence.shared(surge, set(hosts))
            is_no_surge_without = rest < min(self.sizes[surge], TIMES_EXPECTED * self.candidates[surge].expected)
            if is_no_surge_without or self._lies_in(surge, set(hosts)):
                self.kept.remove(surge)

    def drop_covered_rows(self) -> None:
        for row in reversed(self._of("entity", "row")):
            if self.evidence.shared(row, self.kept - {row}) == self.sizes[row]:
                self.kept.remove(row)

    def _of(self, *kinds: str) -> list[int]:
        return sorted(index for index in self.kept if self.candidates[index].kind in kinds)

    def _lies_in(self, index: int, others: set[int]) -> bool:
        return self.evidence.shared(index, others) >= _MOSTLY * self.sizes[index]
