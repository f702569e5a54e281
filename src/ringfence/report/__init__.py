"""One HTML page that works offline, notebook displays, and plots."""

from typing import TYPE_CHECKING, Any

from ringfence._support.files import FilePath

if TYPE_CHECKING:
    from ringfence.model import Model
    from ringfence.series.detector import Scan
    from ringfence.triage import Triage


def write_report(
    subject: Model | Triage | Scan,
    path: FilePath,
    data: Any = None,
    *,
    label: str | None = None,
    normal: Any = None,
    kind: str | None = None,
    title: str | None = None,
) -> None:
    """Write the report of a model, or of what `Model.triage` or `WindowDetector.scan` found.

    Args:
        data: rows for the model to check: a frame, an array, or the paths of files, which are streamed.
        label, normal: the column of true labels, and its value for normal rows. By default those of the fit.
        kind: the column that names the attack, if the label does not.
        title: what the page is about. By default the names of the files.

    >>> import pathlib, tempfile, ringfence as rf
    >>> from ringfence.simulation import simulate_flows
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "report.html")
    ...     write_report(rf.fit(simulate_flows(2000)), path, simulate_flows(0, each_attack=1))
    ...     "4 of 4 rows flagged" in path.read_text("utf-8")
    True
    """
    from ringfence.model import Model
    from ringfence.report.page import render_page, write_page
    from ringfence.triage import Triage

    if isinstance(subject, Triage):
        write_page(render_page("incidents.html", title=title, found=subject.found), path)
    elif isinstance(subject, Model):
        from ringfence.report.table_page import table_page

        write_page(table_page(subject, data, title, label, normal, kind), path)
    else:
        from ringfence.report.series_page import series_page

        write_page(series_page(subject, title), path)
