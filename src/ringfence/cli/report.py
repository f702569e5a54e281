"""`ringfence report`."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from ringfence._support.files import require_safe_output
from ringfence.cli.options import KindColumn, LabelColumn, ModelPath, MutePath, NormalValues
from ringfence.cli.terminal import inline, note
from ringfence.errors import InputError
from ringfence.report import write_report

ReportPath = Annotated[Path | None, typer.Option("--report", metavar="FILE", help="Also write an HTML report.")]


def report(
    model: ModelPath,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The HTML file to write.")],
    data: Annotated[
        list[Path] | None, typer.Argument(metavar="[DATA]...", help="Rows to check, as for `ringfence check`.")
    ] = None,
    label: LabelColumn = None,
    normal: NormalValues = None,
    kind: KindColumn = None,
    mute: MutePath = None,
) -> None:
    """Write one HTML page that shows the incidents, the alerts and the rules.

    The page works offline. Without DATA it shows the rules alone; if DATA has labels, also how much is caught.

    \b
    Examples:
      ringfence report web.fence today.csv -o report.html
      ringfence report web.fence test.csv --label Label --normal BENIGN -o report.html
    """
    from ringfence.model import load_model
    from ringfence.model.baseline_file import baseline_path

    require_safe_output(output, [model, baseline_path(model), *(data or ()), *filter(None, [mute])])
    show_report(
        load_model(model),
        output,
        data or None,
        label=label,
        normal=normal or None,
        kind=kind,
        title=None if data else model.name,
        mute=mute,
        command=triage_command([model, *(data or ())], mute),
    )


def triage_command(paths: Sequence[Path], mute: Path | None = None, entities: Sequence[str] = ()) -> str:
    """The command that finds a page's incidents again, when it is run in the same folder."""
    words = ["ringfence", "triage", *map(_as_typed, paths)]
    if mute:
        words += ["--mute", _as_typed(mute)]
    for entity in entities:
        words += ["--entity", shlex.quote(entity)]
    return " ".join(words)


def _as_typed(path: Path) -> str:
    """A path for a shell. A page is passed around, so it does not spell out the working or the home folder."""
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    elif path.is_relative_to(Path.home()):
        return "~/" + shlex.quote(str(path.relative_to(Path.home())))
    looks_like_an_option = str(path).startswith("-") and str(path) != "-"
    return shlex.quote(f"./{path}" if looks_like_an_option else str(path))


def require_safe_report(path: Path | None, inputs: list[Path], model: Path | None) -> None:
    """Refuse, before any work is done, a report that would replace an input or the `model` file."""
    require_safe_output(path, [*inputs, *filter(None, [model])])
    if path and model and path.resolve() == model.resolve():
        raise InputError(f"{path} is named as both the model and the report. Choose another name for the report.")


def show_report(subject: Any, path: Path, data: Any = None, **options: Any) -> None:
    """`write_report`, and a note of where the page is."""
    write_report(subject, path, data, **options)
    if str(path) != "-":
        note(f"Wrote {inline(path)}: open it in a browser.")
