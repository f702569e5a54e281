"""What `fit` says of the baseline: the time that it covers, what was set aside, and the rare services in it."""

import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from ringfence.cli.terminal import inline, say, table
from ringfence.cli.wording import clipped, count, heading, line_width, one_line, paragraph, percent, shell_word

if TYPE_CHECKING:
    from ringfence.model.summary import Period, Service, Summary

_MINUTE = 60
_HOUR = 3600
_DAY = 86_400
# The brief summary lists this many groups of the rows that were set aside.
_MOST_GROUPS = 2


def describe_period(period: Period) -> str:
    if period.column is None:
        return "They come in dated files."
    if period.first is None or period.last is None:
        return f"They are ordered in time by {period.column}."
    form = "%Y-%m-%d" if period.last - period.first > 7 * _DAY else "%Y-%m-%d %H:%M"
    first, last = (datetime.fromtimestamp(moment, UTC).strftime(form) for moment in (period.first, period.last))
    return f"They run from {first} to {last}, by {period.column}."


def period_cautions(period: Period) -> list[str]:
    """Why a later period may give another rate than the one measured."""
    if not period.held_out_in_order:
        return [
            "The baseline is too short to tell what a later period will give: it has too few different times to hold "
            "one out, so the test is on random rows."
        ]
    cautions = []
    if period.relearned:
        cautions.append(
            "Those last rows differed from the earlier ones, so the saved rules have learned from them too. Expect "
            "about as many false alarms whenever the data changes as much again."
        )
    if period.first is not None and period.last is not None and (seconds := period.last - period.first) < 6 * _DAY:
        unseen = "times of day" if seconds < 0.9 * _DAY else "days of the week"
        cautions.append(
            f"The baseline covers {_length(seconds)}, too short to tell what other {unseen} will give. "
            "It may be several times as many."
        )
    return cautions


def show_set_aside(summary: Summary, *, brief: bool) -> None:
    if not summary.set_aside:
        return
    total = sum(group.rows for group in summary.set_aside)
    share = percent(total / max(summary.sampled_rows, 1))
    heading(f"Set aside: {count(total, 'row')} ({share}) that may be faults. --no-set-aside learns from them")
    # A burst is one thing that happened, so those come first.
    groups = sorted(summary.set_aside, key=lambda group: (not group.is_burst, -group.rows))
    shown = [group for group in groups if group.what][: _MOST_GROUPS if brief else None]
    width = line_width() - len(f"  {total:,}  remote  ") if brief else sys.maxsize
    lines = [
        (f"{group.rows:,}", "burst" if group.is_burst else "remote", clipped(inline(group.what), width))
        for group in shown
    ]
    if shown and (rest := total - sum(group.rows for group in shown)):
        lines.append((f"{rest:,}", "others", "`ringfence rules MODEL` lists them"))
    table((), lines, "><<")


def show_services(summary: Summary, path: Path, *, brief: bool) -> None:
    """The rare services, and the command that accepts one in the model at `path`."""
    accepted = [service for service in summary.services if service.accepted]
    proposed = [service for service in summary.services if not service.accepted]
    if accepted:
        heading("Rare services that are allowed")
        _list_services(accepted)
    if not proposed:
        return
    heading("Rare services: these recur, as a nightly job or a backdoor does. They are flagged until you accept them")
    if brief:
        listed = [f"{found.column} {found.value} ({count(found.rows, 'row')})" for found in proposed]
        paragraph(one_line("", listed))
    else:
        _list_services(proposed)
    service = shell_word(f"{proposed[0].column}={proposed[0].value}")
    new_path = path.with_stem(f"{path.stem}-2")
    say(f"  ringfence allow {shell_word(path)} --service {service} -o {shell_word(new_path)}")


def _list_services(services: list[Service]) -> None:
    table((), [(found.column, found.value, count(found.rows, "row")) for found in services], "<<>")


def _length(seconds: float) -> str:
    if seconds < 2 * _HOUR:
        return count(max(1, round(seconds / _MINUTE)), "minute")
    return count(round(seconds / _HOUR), "hour") if seconds < 1.9 * _DAY else count(round(seconds / _DAY), "day")
