"""What `fit` prints, for a reader who has never seen Ringfence."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ringfence._support.wording import first_few
from ringfence.cli.baseline_summary import describe_period, period_cautions, show_services, show_set_aside
from ringfence.cli.match_summary import show_contrast, warn_if_edited
from ringfence.cli.rules_summary import show_rules
from ringfence.cli.terminal import inline, table
from ringfence.cli.wording import count, heading, one_line, paragraph, percent, shell_word
from ringfence.detectors import CONTRAST

if TYPE_CHECKING:
    from ringfence.model import Model
    from ringfence.model.summary import HeldOut, Summary

# The brief summary lists at most this many columns of one kind.
_MOST_NAMES = 14
# Rules that miss more than this share of their detector's alerts get a caution.
_MANY_MISSED = 0.25
# A smaller share of rows that break a guard is not worth a line.
_LEAST_BY_GUARDS = 5e-4


def show_fit(model: Model, path: Path, *, brief: bool) -> None:
    """The rows and columns that the model at `path` used, its rules, and how good they are. `brief` abridges lists."""
    summary = model.summary
    if summary:
        _show_rows(model, summary)
        _show_columns(model, summary, brief=brief)
        show_set_aside(summary, brief=brief)
    is_contrast = bool(summary and summary.detector == CONTRAST)
    show_rules(model, brief=brief and not is_contrast)  # Those rules are short enough to print whole.
    if summary:
        show_services(summary, path, brief=brief)
        if is_contrast:
            show_contrast(summary)
        else:
            _show_quality(summary)
        if summary.unlimited:
            _show_cost(summary.held_out, summary.unlimited)
        if not is_contrast:
            _show_other_rows(summary)


def _show_rows(model: Model, summary: Summary) -> None:
    text = f"Learned from {count(summary.normal_rows, 'row')}"
    conditions = [summary.where] if summary.where else []
    if summary.incidents_left_out:
        conditions.append(f"none of {count(summary.incidents_left_out, 'incident')} applies")
    if label := summary.label:
        conditions.append(f"{label.column} is {' or '.join(label.values)}")
    if conditions:
        text += f" of {summary.rows:,}: those where {', and '.join(conditions)}"
    if summary.sampled_rows < summary.normal_rows:
        text += f" (a random sample of {summary.sampled_rows:,})"
    text += f". {describe_period(summary.period)}" if summary.period else "."
    text += f" Detector: {summary.detector}."
    if model.meter and model.meter.name != "unknown":
        text += f" Flows measured by {model.meter.title}."
    paragraph(text, indent="")


def _show_columns(model: Model, summary: Summary, *, brief: bool) -> None:
    most = _MOST_NAMES if brief else sys.maxsize
    features = model.rules.schema.features
    counts = f"{len(features):,} used, {len(summary.left_out) or 'none'} left out"
    heading(f"Columns: {counts}. To change that, fit with --keep, --ignore or --category COLUMN")
    for title, nominal in ("Numbers", False), ("Categories", True):
        if used := [feature.name for feature in features if feature.is_nominal == nominal]:
            is_abridged = len(used) > most
            paragraph(one_line(f"{title}: ", used) if is_abridged else f"{title}: {', '.join(used)}")
    by_reason: dict[str, list[str]] = {}
    for name, reason in summary.left_out.items():
        by_reason.setdefault(reason, []).append(name)
    if by_reason:
        paragraph("Left out: " + "; ".join(f"{first_few(names, most)} ({why})" for why, names in by_reason.items()))
    if summary.likely_entities:
        options = " ".join(f"--entity {shell_word(name)}" for name in summary.likely_entities)
        paragraph(f"To judge each row against its own past too, add {options}")
    if summary.why_no_counts:
        paragraph(f"No per-source counts, so scans and floods may pass: {summary.why_no_counts}.", "yellow")


def _show_quality(summary: Summary) -> None:
    held = summary.held_out
    tested = count(held.rows, "row" if summary.like or summary.contamination else "normal row")
    if _is_tested_in_order(summary):
        heading(f"Tested on the last {tested}, with rules made from the earlier ones")
    else:
        heading(f"Tested on {tested} that the rules were not made from")
    warn_if_edited(summary)
    if summary.contamination:
        name = "Flagged"
        asked = f"you expect {percent(summary.contamination)} to be anomalous"
    elif summary.nu is not None:
        name = "Rejected"
        asked = f"nu is {summary.nu:g}"
    else:
        name = "Rejected" if summary.like else "False alarms"
        asked = f"asked for {percent(summary.false_alarm_rate)}"
    # All rows give the detector a surer figure than the held-out ones, unless it must also count those in doubt.
    by_detector = held.detector_false_alarm_rate if summary.period or summary.set_aside else summary.rejected
    rows = [(name, percent(held.false_alarm_rate), f"{asked}; the detector alone gives {percent(by_detector)}")]
    if summary.by_guards >= _LEAST_BY_GUARDS:
        guards = "by the relations, the calendar and the entities' pasts"
        rows.append(("And on top", percent(summary.by_guards), guards))
    rows.append(("Agreement", percent(held.fidelity), f"with the detector; {_disagreement(held)}"))
    table((), rows, "<><")
    for caution in _cautions(summary):
        paragraph(caution, "yellow")


def _is_tested_in_order(summary: Summary) -> bool:
    return bool(summary.period and summary.period.held_out_in_order)


def _disagreement(held: HeldOut) -> str:
    alerts = round(held.detector_false_alarm_rate * held.rows)
    missed = round(held.missed * alerts)
    added = round(held.added * (held.rows - alerts))
    return f"the rules miss {missed:,} of its {count(alerts, 'alert')} and add {added:,}"


def _show_cost(limited: HeldOut, unlimited: HeldOut) -> None:
    heading("What the limit costs")
    header = ["", "rules", "conditions", "flagged", "agreement", "detector's alerts missed"]
    if limited.others_flagged is not None:
        header.append("other labels flagged")
    rows = []
    for title, held in ("with it", limited), ("without", unlimited):
        shares = held.false_alarm_rate, held.fidelity, held.missed, held.others_flagged
        rows.append((title, held.rules, held.conditions, *map(percent, shares))[: len(header)])
    table(header, rows, "<".ljust(len(header), ">"))


def _cautions(summary: Summary) -> list[str]:
    held = summary.held_out
    rate = summary.false_alarm_rate
    cautions = []
    if summary.nu is not None:
        cautions.append(
            f"nu {summary.nu:g} bounds only the training rows outside the sphere. Of held-out rows of the same class, "
            f"the detector rejects {percent(summary.rejected)}. To set that share, use --false-alarm-rate instead."
        )
    elif not summary.contamination and rate * (summary.sampled_rows + 1) < 1:
        lowest = max(1 / (summary.sampled_rows + 1), summary.rejected, held.false_alarm_rate)
        cautions.append(
            f"{count(summary.sampled_rows, 'row')} are too few to hold a false-alarm rate of {percent(rate)}. "
            f"The rate that can be held is about {percent(lowest)}. More rows would lower it."
        )
    elif not (summary.contamination or _is_tested_in_order(summary)) and _exceeds_chance(held, rate):
        if sum(group.rows for group in summary.set_aside) > rate * summary.sampled_rows / 2:
            cautions.append("Rows like those set aside are flagged, which raises the rate. Check if they are normal.")
        else:
            cautions.append(
                f"These rows are too few or too varied to hold a false-alarm rate of {percent(rate)}. "
                f"The rate that can be held is about {percent(held.false_alarm_rate)}. More rows would lower it."
            )
    if summary.period:
        cautions += period_cautions(summary.period)
    others = summary.others
    if others and others.rows >= 20 and others.by_rules < (1 - _MANY_MISSED) * others.by_detector:
        cautions.append("These rules cannot follow the detector closely. `check --by detector` catches more.")
    elif held.missed > _MANY_MISSED and held.detector_false_alarm_rate * held.rows >= 10:
        cautions.append("For the alerts that the rules allow, use `check --by detector`.")
    return cautions


def _exceeds_chance(held: HeldOut, rate: float) -> bool:
    """Whether the held-out rows have over three standard deviations more alarms than the `rate` would give."""
    expected = rate * held.rows
    return held.false_alarm_rate * held.rows > expected + 3 * expected**0.5 + 1


def _show_other_rows(summary: Summary) -> None:
    rows = []
    for title, group in ("with another label", summary.others), ("with no label", summary.unlabelled):
        if group:
            shares = [group.by_rules, group.by_detector]
            if summary.like:  # The rows that match are those that are not flagged.
                shares = [1 - share for share in shares]
            rows.append((title, f"{group.rows:,}", *map(percent, shares)))
    if rows:
        heading("The other rows" + (" (those with a label were negative examples)" if summary.negatives else ""))
        verb = "match" if summary.like else "flagged"
        table(("", "rows", f"{verb} by the rules", "by the detector"), rows, "<>>>")


def show_saved(model: Model, path: Path) -> None:
    """Where the model is, and its baseline, which is as sensitive as the data."""
    from ringfence.model.baseline_file import baseline_path

    heading(f"Saved {inline(path)}")
    if model.has_detector and baseline_path(path).is_file():
        paragraph(f"Keep {baseline_path(path)} beside it. That file holds training rows, and only you may read it.")
