"""Triage of one file that has no baseline: its oddest rows and groups, by what the rest of it shows to be normal."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from ringfence._support.files import FilePath
from ringfence.checking.mute import Mutes
from ringfence.fitting import fit
from ringfence.io.read import read_table
from ringfence.io.sources import paths_in
from ringfence.jobs.cluster import Client
from ringfence.jobs.replay import has_pipe
from ringfence.triage import Triage, job_of, triage_job
from ringfence.triage.survey import Reading

# Only the worst of the flagged rows are listed, so this need not be the true share of faults.
_SUSPECT_SHARE = 0.01


def triage_alone(
    data: Any,
    *,
    entity: str | Collection[str] = (),
    ignore: Collection[str] = (),
    mute: FilePath | None = None,
    client: Client | None = None,
    verbatim: bool = False,
) -> Triage:
    """The oddest rows and groups of a table or of files, however mild they are. `entity` and `ignore` are as in `fit`.

    >>> from ringfence.simulation import simulate_flows
    >>> flows = simulate_flows(2000, each_attack=3)
    >>> flows.filter(triage_alone(flows.drop("label")).membership == 1)["label"].unique().to_list()
    ['backdoor']
    """
    mutes = Mutes.load(mute)
    if client is None and has_pipe(paths_in(data)):
        data = read_table(data)
    model = fit(data, entity=entity, ignore=ignore, contamination=_SUSPECT_SHARE, client=client)
    # Against a sample of itself, nothing in the file would be unexpected.
    reading = Reading(replace(model, _past=None), mutes, lists_mild_rows=True)
    return triage_job(reading, job_of(model, data, client, verbatim))
