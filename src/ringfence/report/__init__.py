"""One HTML page that works offline, notebook displays, and plots."""

from typing import TYPE_CHECKING, Any

from ringfence._support.files import FilePath

if TYPE_CHECKING:
    from ringfence.model import Model
    from ringfence.series.detector import Scan
    from ringfence.series.fleet import FleetScan
    from ringfence.triage import Triage


def write_report(
    subject: Model | Triage | Scan | FleetScan,
    path: FilePath,
    data: Any = None,
    *,
    label: str | None = None,
    normal: Any = None,
    kind: str | None = None,
    title: str | None = None,
    mute: FilePath | None = None,
    command: str | None = None,
    is_training: bool = False,
) -> None:
    """Write the report of a model, or of what `Model.triage`, `WindowDetector.scan` or `Fleet.scan` found.

    Args:
        data: rows for the model to check: a frame, an array, or the paths of files, which are streamed.
        label, normal: the column of true labels, and its value for normal rows. By default those of the fit.
        kind: the column that names the attack, if the label does not.
        title: what the page is about. By default the names of the files.
        mute: a file of exceptions, whose rows are counted and left out.
        command: the `ringfence triage` command for this model and data. Without it, the page offers Python.
        is_training: whether the model was fitted on these rows. Otherwise the page tries to tell from the baseline.

    >>> import pathlib, tempfile, ringfence as rf
    >>> from ringfence.simulation import simulate_flows
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "report.html")
    ...     write_report(rf.fit(simulate_flows(2000)), path, simulate_flows(0, each_attack=1))
    ...     "4 of 4 rows flagged" in path.read_text("utf-8")
    True
    """
    from ringfence.model import Model
    from ringfence.report.page import write_page
    from ringfence.triage import Triage

    if isinstance(subject, Model | Triage):
        from ringfence.report.table_page import Request, table_page

        page = table_page(subject, data, Request(label, normal, kind, title, mute, command, is_training))
    else:
        from ringfence.report.series_page import series_page

        page = series_page(subject, title)
    write_page(page, path)
