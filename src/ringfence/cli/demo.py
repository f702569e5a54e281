"""`ringfence demo`."""

from pathlib import Path
from typing import Annotated

import typer

from ringfence.cli.report import show_report
from ringfence.cli.rules_summary import show_rules
from ringfence.cli.terminal import say, table
from ringfence.cli.triage import show_incidents
from ringfence.cli.wording import heading, paragraph, percent

_TRAINING, _NEW, _EACH_ATTACK = 6000, 2000, 200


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

    model = fit(simulate_flows(_TRAINING))
    show_rules(model, brief=True)

    heading(
        f"Now {_NEW:,} new normal flows arrive, and {_EACH_ATTACK} flows of each of {len(ATTACKS)} simulated attacks"
    )
    flows, lines = simulate_flows(_NEW, _EACH_ATTACK, seed=1), []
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
