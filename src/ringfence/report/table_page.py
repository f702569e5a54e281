"""The report of a model of a table."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from ringfence._support.wording import first_few
from ringfence.checking import read_for
from ringfence.data.names import match_names
from ringfence.errors import InputError
from ringfence.io.live.streams import ahead
from ringfence.io.sources import paths_in
from ringfence.labels import Label
from ringfence.model import Model
from ringfence.report.page import render_page
from ringfence.report.quality import quality
from ringfence.report.ranges import Ranges
from ringfence.report.reasons import reasons
from ringfence.report.survey import identifying, ignored_columns, survey


def table_page(model: Model, data: Any, title: str | None, label: str | None, normal: Any, kind: str | None) -> str:
    """The page for `write_report`."""
    context: dict[str, Any] = {"survey": None, "agreement": None, "labelled": None}
    paths = paths_in(data)
    if data is not None:
        context = _checked(model, data, label, normal, kind)
    elif label or normal is not None or kind:
        raise InputError("Labels are read from the rows to check. Name a file of rows after the model.")
    ranges = Ranges(model.rules, context["survey"] and context["survey"].sample.rows)
    names = [Path(path).name or str(path) for path in paths if str(path) != "-"]
    return render_page(
        "table.html",
        title=title or first_few(names, 3),
        model=model,
        ignored=ignored_columns(model),
        groups=[ranges.conditions(number) for number in range(len(model.rules) + 1)],
        **context,
    )


def _checked(model: Model, data: Any, column: str | None, normal: Any, kind: str | None) -> dict[str, Any]:
    label, asked = model.summary.label if model.summary else None, bool(column or normal is not None or kind)
    if asked:
        label = Label.asked(column, normal, label)
    batches = _batches(model, data, text=[*filter(None, [label.column if label else None, kind])])
    first = next(batches)
    if label and not asked and not match_names([label.column], first.columns):
        label = None
    found = survey(model, chain([first], ahead(batches)), label, kind)
    if found.evaluation and label:
        found.evaluation.require_label(model, label)
    named = identifying(model, found.examples.columns)
    return {"survey": found, "reasons": reasons(model.rules, found, named), **quality(model, found, kind)}


def _batches(model: Model, data: Any, text: list[str]) -> Iterator[pl.DataFrame]:
    if paths_in(data):
        return (batch.rows for batch in read_for(model, data, text=text))
    rows = model.prepare(data)
    if rows.is_empty():
        raise InputError("The table has no rows. For a report of the rules alone, leave it out.")
    return iter([rows])
