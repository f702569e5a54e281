"""The report of a model of a table, with the incidents and alerts of any rows that it is given."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ringfence._support.files import FilePath
from ringfence._support.wording import count, first_few
from ringfence.checking import job_for
from ringfence.checking.mute import Mutes
from ringfence.data.names import match_names
from ringfence.data.times import DAY
from ringfence.errors import InputError
from ringfence.io.sources import paths_in
from ringfence.jobs.batches import Job
from ringfence.labels import Label
from ringfence.model import Model
from ringfence.report.incidents import incident_views, without_times
from ringfence.report.page import render_page
from ringfence.report.portraits import portrait
from ringfence.report.quality import quality
from ringfence.report.ranges import Ranges
from ringfence.report.reasons import reasons
from ringfence.report.row_table import row_table
from ringfence.report.survey import Scope, Survey
from ringfence.report.training import are_training_rows
from ringfence.triage import Triage, job_of, triage_job
from ringfence.triage.clock import length
from ringfence.triage.survey import Reading, ignored_columns

_SCRIPTS = "ticks", "timeline", "search", "exports", "marks", "rows"
_MOST_PARTIES = 8  # in each column


class Request(NamedTuple):
    """The options of `write_report`."""

    label: str | None
    normal: Any
    kind: str | None
    title: str | None
    mute: FilePath | None
    command: str | None
    is_training: bool

    @property
    def asks_for_labels(self) -> bool:
        return bool(self.label or self.normal is not None or self.kind)

    def label_for(self, model: Model) -> Label | None:
        fitted = model.summary.label if model.summary else None
        return Label.asked(self.label, self.normal, fitted) if self.asks_for_labels else fitted


def table_page(subject: Model | Triage, data: Any, request: Request) -> str:
    """The page for `write_report`."""
    names = [Path(path).name or str(path) for path in paths_in(data) if str(path) != "-"]
    request = request._replace(title=request.title or first_few(names, 3))
    if isinstance(subject, Triage):
        if data is not None or request.mute:
            raise InputError("A triage has its rows and its mute file already. Give those to `Model.triage`.")
        return _page_of_rows(subject.reading, subject.job, subject, request)
    if data is None:
        if request.asks_for_labels or request.mute:
            raise InputError("Labels and mutes apply to the rows to check. Name a file of rows after the model.")
        return _page(subject, request, survey=None, agreement=None, labelled=None)

    model = subject
    if request.mute and model.like:
        raise InputError("This model describes a class to match, so it has no alerts to mute.")
    if not paths_in(data) and not len(data := model.prepare(data)):
        raise InputError("The table has no rows. For a report of the rules alone, leave it out.")
    reading = Reading(model, Mutes.load(request.mute))
    label = request.label_for(model)
    text = [name for name in (label and label.column, request.kind) if name]
    if model.past and not model.like:
        job = job_of(model, data, None, verbatim=False, text=text)
        return _page_of_rows(reading, job, triage_job(reading, job), request)
    # One pass is all that it takes, so no file need be remembered.
    job = job_for(model, data, None, text=text) if paths_in(data) else job_of(model, data, None, verbatim=False)
    return _page_of_rows(reading, job, None, request)


def _page_of_rows(reading: Reading, job: Job, triage: Triage | None, request: Request) -> str:
    model = reading.model
    label = request.label_for(reading.model)
    incidents = triage.found.incidents if triage else ()
    if match_names(filter(None, [reading.clock]), ignored_columns(model)):  # Triage reads even an ignored clock.
        incidents = tuple(map(without_times, incidents))
    survey = job.merged(partial(Survey.of, Scope(reading, incidents, label, request.kind, request.asks_for_labels)))
    if survey.evaluation and label and survey.tally.rows:
        survey.evaluation.require_label(model, label)

    timeline = survey.timeline.drawn()
    data = row_table(model.rules, survey, incidents, like=model.like) | {
        "flagged": survey.tally.flagged,
        "scattered": survey.by_incident.filter(incident=0)["rows"].sum(),
        "involved": survey.by_incident["own"].sum(),
        "incidents": [
            {"number": each.incident, "rows": each.rows, "where": each.where, "summary": each.summary}
            for each in incidents
        ],
        "timeline": timeline and {name: timeline[name] for name in ("start", "end", "has_dates")},
        "command": request.command,
    }
    usual = model.past.sample if model.past else survey.sample.rows
    return _page(
        model,
        request,
        data,
        survey=survey,
        was_triaged=triage is not None,
        is_training=request.is_training or reading.lists_mild_rows or are_training_rows(reading, survey),
        is_alone=reading.lists_mild_rows,
        label=label,
        scattered=data["scattered"],
        incidents=incident_views(model, incidents, survey, usual),
        timeline=timeline,
        bar_length=timeline and _length(timeline["width"]),
        parties=survey.parties.busiest(survey.identity.parties, _MOST_PARTIES),
        reasons=reasons(model.rules, survey),
        **quality(model, survey, label, request.kind),
    )


def _page(model: Model, request: Request, data: Any = None, *, survey: Survey | None, **context: Any) -> str:
    rules = model.rules
    sample = survey.sample.rows if survey and survey.tally.rows else None
    ranges = Ranges(rules, sample)
    numbers = range(1, len(rules) + 1)
    portraits = [portrait(rules, n, None if sample is None else sample.filter(ranges.first == n)) for n in numbers]
    return render_page(
        "table.html",
        _SCRIPTS if survey and survey.listing.rows.height else (),
        data,
        title=request.title,
        model=model,
        survey=survey,
        is_sampled=sample is not None,
        ignored=ignored_columns(model),
        groups=[ranges.conditions(number) for number in (0, *numbers)],
        portraits=portraits,
        **context,
    )


def _length(seconds: int) -> str:
    """
    >>> _length(600), _length(86_400)
    ('10 minutes', '1 day')
    """
    return count(seconds // DAY, "day") if seconds >= DAY else length(seconds)
