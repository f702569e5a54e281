"""The listed rows as data for the page's scripts, which search, sort and export them."""

from collections import defaultdict
from itertools import takewhile
from pathlib import PurePath
from typing import Any

import numpy as np
import polars as pl

from ringfence.data.frames import nested_as_text
from ringfence.data.times import DAY, are_plausible
from ringfence.report.listing import REASON
from ringfence.report.survey import Survey
from ringfence.rules import RuleSet
from ringfence.rules.incidents import Incident

LONGEST_CELL = 400  # characters
_MOST_FEATURES = 100
_MOST_BREACHES = 4  # of a row
_TYPES: dict[Any, str] = {pl.Boolean: "boolean", pl.String: "text", pl.Categorical: "text", pl.Enum: "text"}


def row_table(rules: RuleSet, survey: Survey, incidents: tuple[Incident, ...], *, like: bool) -> dict[str, Any]:
    """`columns` has a list of cells for each of the input's columns, and `facts` a list for each fact about a row.

    Cells are text, as JavaScript's numbers would round a card's sixteen digits.
    """
    rows, facts = survey.listing.rows, survey.listing.facts
    reasons = survey.tally.findings.select(REASON).with_row_index("group", 1)
    groups = facts.join(reasons, on=REASON, how="left", nulls_equal=True, maintain_order="left")["group"]
    return {
        "columns": [_column(rows[name], survey) for name in _names(rules, survey, incidents)],
        "features": rules.schema.names,
        "longestCell": LONGEST_CELL,
        "facts": {
            "number": (facts["place"] + 1).to_list(),
            "file": _without_shared_folder(facts["file"]).to_list(),
            "line": facts["line"].to_list(),
            "incidents": facts["incidents"].to_list(),
            "verdict": facts.select(_verdict(like)).to_series().to_list(),
            "label": _clipped(facts["kind"]).to_list(),
            "severity": facts["severity"].round(1).clip(0.1).to_list(),
            "reason": _clipped(facts["reason"]).to_list(),
            "group": groups.to_list(),
            "breaches": _breaches(rules, rows, facts),
            "guards": _broken_guards(rules, rows, facts),
        },
    }


def _names(rules: RuleSet, survey: Survey, incidents: tuple[Incident, ...]) -> list[str]:
    """Who and when, then the features that incidents and reasons turn on, and then the other features."""
    defining = [term.column for incident in incidents for term in incident.signature.terms]
    cited = [*defining, *survey.tally.findings["feature"], *rules.schema.names]
    features = [name for name in dict.fromkeys(cited) if name in rules.schema.names]
    return list(dict.fromkeys([*survey.identity.names, *features[:_MOST_FEATURES]]))


def _column(values: pl.Series, survey: Survey) -> dict[str, Any]:
    """Its `type` says how its cells are sorted, and how they are written in SQL."""
    identity = survey.identity
    seconds = survey.listing.facts["seconds"]
    kind = "number" if values.dtype.is_numeric() else _TYPES.get(values.dtype.base_type(), "other")
    if values.name == identity.clock and seconds.count() and are_plausible(seconds).all():
        kind = "time"
        layout = "%Y-%m-%d" if (seconds % DAY == 0).all() else "%Y-%m-%d %H:%M:%S"
        cells = pl.from_epoch(seconds.floor().cast(pl.Int64)).dt.to_string(layout)
    elif values.dtype.is_float():
        cells = values.cast(pl.String).str.strip_suffix(".0")
    else:
        cells = _clipped(nested_as_text(values).cast(pl.String))
    roles = dict.fromkeys(identity.others, "id") | dict.fromkeys(identity.parties, "party") | {identity.clock: "clock"}
    return {"name": values.name, "type": kind, "role": roles.get(values.name), "cells": cells.to_list()}


def _clipped(text: pl.Series) -> pl.Series:
    """Of a long text, both ends. It stays just too long, which tells the scripts that it is not the whole."""
    ends = text.str.head(LONGEST_CELL // 2) + " … " + text.str.tail(LONGEST_CELL // 2)
    return ends.zip_with((text.str.len_chars() > LONGEST_CELL).fill_null(False), text)


def _without_shared_folder(files: pl.Series) -> pl.Series:
    """Folders are named only as far as they tell the files apart."""
    parts = {file: PurePath(file).parts for file in files.unique()}
    levels = zip(*(own[:-1] for own in parts.values()), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    return files.replace({file: "/".join(own[shared:]) for file, own in parts.items()})


def _verdict(like: bool) -> pl.Expr:
    is_flagged = pl.col("severity").is_not_null()
    is_normal = pl.col("is_normal")
    if like:
        return pl.when(is_flagged).then(pl.lit("no match")).otherwise(pl.lit("match"))
    flagged = pl.when(is_normal).then(pl.lit("false alarm")).otherwise(pl.lit("alert"))
    allowed = pl.when(~is_normal).then(pl.lit("missed")).otherwise(pl.lit("allowed"))
    return pl.when(is_flagged).then(flagged).otherwise(allowed)


def _breaches(rules: RuleSet, rows: pl.DataFrame, facts: pl.DataFrame) -> list[list[tuple[int, str]]]:
    """For each row, the rule and feature of the worst conditions that it breaks. Its reason's comes first."""
    leads = facts.select("rule", "feature").with_row_index("row").drop_nulls()
    others = rules.boxes.explain(rows).select("row", "rule", "feature")
    both = pl.concat([leads, others], how="vertical_relaxed").unique(
        ["row", "feature"], keep="first", maintain_order=True
    )
    found = defaultdict(list)
    for row, rule, feature in both.filter(pl.int_range(pl.len()).over("row") < _MOST_BREACHES).rows():
        found[row].append((rule, feature))
    return [found[row] for row in range(rows.height)]


def _broken_guards(rules: RuleSet, rows: pl.DataFrame, facts: pl.DataFrame) -> list[list[int]]:
    """For each row, the numbers of the guards that it breaks. That of its reason comes first."""
    found: list[list[int]] = [[] for _ in range(rows.height)]
    if not (rules.guards and rows.height):
        return found
    view = rules.view(rows)
    for number, guard in enumerate(rules.guards, 1):
        if not (broken := np.flatnonzero(guard.broken(view))).size:
            continue
        accounts = guard.accounts(view.take(broken))
        leads = facts[broken]
        is_cited = (accounts["feature"] == leads["feature"]) & (accounts["allowed"] == leads["allowed"])
        for row, is_first in zip(broken, is_cited, strict=True):
            found[row].insert(0 if is_first else len(found[row]), number)
    return found
