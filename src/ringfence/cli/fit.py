"""`ringfence fit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ringfence._support.files import require_safe_output
from ringfence.cli.fit_summary import show_fit, show_saved
from ringfence.cli.options import ClusterAddress, DataPaths
from ringfence.cli.report import ReportPath, require_safe_report, show_report, triage_command
from ringfence.cli.terminal import say
from ringfence.cli.wording import heading, paragraph, shell_word
from ringfence.detectors import DETECTORS
from ringfence.errors import InputError
from ringfence.export import TARGETS, describe_figures


def _option(name: str, metavar: str | None, text: str, **settings: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=text, **settings)


def fit(
    data: DataPaths,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="MODEL", help="The model file to write.")],
    label: Annotated[str | None, _option("--label", "COLUMN", "The column that says which rows are normal.")] = None,
    normal: Annotated[
        list[str] | None, _option("--normal", "VALUE", "Learn only from rows with this label. Repeatable.")
    ] = None,
    like: Annotated[
        list[str] | None,
        _option("--like", "VALUE", "Learn what sets this class apart from unlabelled rows; `check` finds matches."),
    ] = None,
    negatives: Annotated[
        bool, _option("--negatives", None, "Also learn from rows with other labels, which must fall outside (SVDD).")
    ] = False,
    entity: Annotated[
        list[str] | None,
        _option("--entity", "COLUMN", "Also judge each row against the past of its card, vendor or item. Repeatable."),
    ] = None,
    where: Annotated[
        str | None, _option("--where", "SQL", "Learn only from rows that meet this condition, such as 'amount > 0'.")
    ] = None,
    leave_out: Annotated[
        list[Path] | None, _option("--leave-out", "FILE", "Do not learn from these incidents of `triage`. Repeatable.")
    ] = None,
    time: Annotated[
        str | None, _option("--time", "COLUMN", "The column that says when each row happened. Default: found.")
    ] = None,
    ignore: Annotated[list[str] | None, _option("--ignore", "COLUMN", "Leave a column out. Repeatable.")] = None,
    keep: Annotated[
        list[str] | None, _option("--keep", "COLUMN", "Use a column that looks like an id, time or label. Repeatable.")
    ] = None,
    category: Annotated[
        list[str] | None, _option("--category", "COLUMN", "Treat a column's numbers as names. Repeatable.")
    ] = None,
    no_windows: Annotated[
        bool, _option("--no-windows", None, "Do not count each source's flows, hosts and ports in the last minute.")
    ] = False,
    no_set_aside: Annotated[
        bool, _option("--no-set-aside", None, "Learn from every row, even one source's bursts and small remote groups.")
    ] = False,
    detector: Annotated[
        str | None,
        _option("--detector", "NAME", f"One of {', '.join(DETECTORS)}.", autocompletion=lambda: [*DETECTORS]),
    ] = None,
    false_alarm_rate: Annotated[
        float | None, _option("--false-alarm-rate", "P", "The share of new normal rows to flag. Default: 0.01.")
    ] = None,
    contamination: Annotated[
        float | None, _option("--contamination", "P", "For a file with anomalies in it: the share that you expect.")
    ] = None,
    nu: Annotated[
        float | None, _option("--nu", "P", "Use SVDD, with this share of the training rows outside its sphere.")
    ] = None,
    max_rules: Annotated[int | None, _option("--max-rules", "N", "At most this many rules.", min=1)] = None,
    max_conditions: Annotated[
        int | None, _option("--max-conditions", "N", "At most this many conditions, the envelope's included.", min=1)
    ] = None,
    target: Annotated[
        str | None,
        _option(
            "--for", "TARGET", f"Use only what this can see: {', '.join(TARGETS)}.", autocompletion=lambda: TARGETS
        ),
    ] = None,
    rules_only: Annotated[
        bool, _option("--rules-only", None, "Save no baseline file. The detector and most of triage need one.")
    ] = False,
    report: ReportPath = None,
    seed: Annotated[int, _option("--seed", "N", "The same seed gives the same rules.", min=0, max=2**32 - 1)] = 0,
    cluster: ClusterAddress = None,
) -> None:
    """Learn what is normal, and write it down as rules.

    Rows count as normal, but for a few likely faults that are set aside and listed. Files of any size are streamed.

    \b
    Examples:
      ringfence fit last_week.csv -o web.fence
      ringfence fit flows.csv --label Label --normal BENIGN -o web.fence
      ringfence fit last_year/ --entity card --entity merchant -o cards.fence
      ringfence fit payments.csv --contamination 0.01 -o odd.fence
      ringfence fit loans.csv --label risk --like good --ignore age -o safe.fence
    """
    require_safe_output(output, [*data, *(leave_out or ())])
    require_safe_report(report, data, output)
    if entity and rules_only:
        raise InputError("--entity keeps each entity's past in the baseline file, so it cannot go with --rules-only.")
    from ringfence import fitting
    from ringfence.io.sources import list_files
    from ringfence.jobs.cluster import connect

    with connect(cluster) as client:
        model = fitting.fit(
            data,
            label=label,
            normal=normal,
            like=like,
            negatives=negatives,
            entity=entity or (),
            where=where,
            leave_out=leave_out,
            time=time,
            ignore=ignore or (),
            keep=keep or (),
            categories=category or (),
            windows=not no_windows,
            set_aside=not no_set_aside,
            target=target,
            detector=detector,
            false_alarm_rate=false_alarm_rate,
            contamination=contamination,
            nu=nu,
            max_rules=max_rules,
            max_conditions=max_conditions,
            random_state=seed,
            client=client,
        )
    fitted = model
    model = model.rules_only() if rules_only else model
    files = list_files(data) if report else []  # before the model is saved, perhaps among them
    model.save(output)

    show_fit(fitted, output, brief=True)
    if target in model.enforcement:
        heading(f"In {target}")
        for sentence in describe_figures(model.enforcement[target]):
            paragraph(sentence)
    show_saved(model, output)
    use = "check" if model.like or rules_only or contamination else "triage"
    step = f"export {shell_word(output)} --to {target}" if target else f"{use} {shell_word(output)} DATA"
    say(f"  Next: ringfence {step}")
    if report:  # a pipe cannot be read again, so its report has the rules alone
        rows = files if all(file.is_file() for file in files) else None
        show_report(model, report, rows, command=triage_command([output, *data]), is_training=True)
