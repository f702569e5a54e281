"""`ringfence demo`."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ringfence.cli.report import show_report
from ringfence.cli.rules_summary import show_rules
from ringfence.cli.terminal import say, table
from ringfence.cli.triage import show_incidents
from ringfence.cli.wording import heading, paragraph, percent

if TYPE_CHECKING:
    import polars as pl

_TRAINING = 6000
_NEW = 2000
_EACH_ATTACK = 200
_ATTACK_HOURS = {"scan": (2, 3), "injection": (8, 11), "backdoor": (11, 24), "ddos": (18, 20)}


def demo(
    report: Annotated[Path, typer.Option(metavar="FILE", help="The HTML report to write.")] = Path(
        "ringfence-demo.html"
    ),
) -> None:
    """See Ringfence work on simulated traffic. Needs no files."""
    paragraph(
        f"Ringfence learns from {_TRAINING:,} simulated flows of one server: web, DNS and mail. It is shown no attack.",
        indent="",
    )
    from ringfence.fitting import fit
    from ringfence.simulation import ATTACKS, NORMAL, simulate_flows

    model = fit(_timed(simulate_flows(_TRAINING), date(2024, 1, 29), days=3), windows=False)
    show_rules(model, brief=True)

    heading(
        f"Now {_NEW:,} new normal flows arrive, and {_EACH_ATTACK} flows of each of {len(ATTACKS)} simulated attacks"
    )
    flows = _timed(simulate_flows(_NEW, _EACH_ATTACK, seed=1), date(2024, 2, 1), days=1)
    lines = []
    for kind in (*ATTACKS, NORMAL):
        rows = flows.filter(label=kind)
        verdicts = model.check(rows)
        reasons = verdicts.drop_nulls().sort("severity")["reason"]
        example = (
            "(false alarms; 1% were allowed for)" if kind == NORMAL else "".join(reasons.slice(len(reasons) // 2, 1))
        )
        lines.append((kind, percent(len(reasons) / rows.height), example))
    table(("traffic", "flagged", "a typical reason"), lines, "<><")

    found = model.triage(flows)
    show_report(found, report, label="label", normal=NORMAL, title="simulated flows of one server")

    heading("On your own data")
    say("  ringfence fit normal.csv -o web.fence")
    say("  ringfence triage web.fence today.csv")
    say("  ringfence export web.fence --to sql")

    heading("Triage of the same flows, which does not read their labels")
    show_incidents(found)


def _timed(flows: pl.DataFrame, start: date, days: int) -> pl.DataFrame:
    """The flows in order of time. Normal ones are spread over the days, and each attack has its own hours."""
    import numpy as np
    import polars as pl

    first, last = np.transpose([_ATTACK_HOURS.get(label, (0, 24 * days)) for label in flows["label"]])
    seconds = 3600 * np.random.default_rng(0).uniform(first, last, flows.height)
    times = np.datetime64(start, "ms") + seconds.astype("timedelta64[s]")
    return flows.with_columns(time=pl.Series(times)).sort("time")
