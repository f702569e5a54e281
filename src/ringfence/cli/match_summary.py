"""What `fit` prints about a class that was learned against the unlabelled rows."""

from typing import TYPE_CHECKING

from ringfence.cli.terminal import table
from ringfence.cli.wording import heading, paragraph, percent

if TYPE_CHECKING:
    from ringfence.model.summary import Summary

# The rules are said to fall behind if they keep less than this much of the gap that the detector finds.
_MOST_OF_THE_GAP = 0.75


def show_contrast(summary: Summary) -> None:
    """How many rows match, in the class and outside it. The gap between those shares is what a match is worth."""
    held, unlabelled = summary.held_out, summary.unlabelled
    assert unlabelled is not None
    groups = [("of the class, held out", held.rows, held.false_alarm_rate, held.detector_false_alarm_rate)]
    for title, group in ("with no label", unlabelled), ("with another label, not learned from", summary.others):
        if group:
            groups.append((title, group.rows, group.by_rules, group.by_detector))
    lines = [(title, f"{rows:,}", *(percent(1 - share) for share in failing)) for title, rows, *failing in groups]

    heading("Rows that match")
    warn_if_edited(summary)
    table(("", "rows", "by the rules", "by the detector"), lines, "<>>>")
    paragraph("Rows with no label include members of the class. For more of the class, set --false-alarm-rate.", "dim")
    gap_by_rules = unlabelled.by_rules - held.false_alarm_rate
    gap_by_detector = unlabelled.by_detector - held.detector_false_alarm_rate
    if gap_by_rules < _MOST_OF_THE_GAP * gap_by_detector:
        paragraph("The rules part the two less well than the detector. Try `check --by detector`.", "yellow")


def warn_if_edited(summary: Summary) -> None:
    if summary.edited:
        paragraph("The rules were changed after this test. `ringfence evaluate` measures them afresh.", "yellow")
