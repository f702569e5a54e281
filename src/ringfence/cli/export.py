"""`ringfence export`."""

from pathlib import Path
from typing import Annotated

import typer

from ringfence._support.files import atomic_write, require_safe_output
from ringfence._support.printing import print_data
from ringfence.cli.export_incident import incident_text
from ringfence.cli.options import ModelPath
from ringfence.cli.terminal import note
from ringfence.errors import InputError
from ringfence.export import TARGETS


def export(
    model: ModelPath,
    to: Annotated[str, typer.Option(metavar="TARGET", help=f"One of: {', '.join(TARGETS)}.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write here, not to standard output.")
    ] = None,
    incident: Annotated[
        int | None, typer.Option(metavar="N", help="Export this incident. MODEL is then a file from `triage -o`.")
    ] = None,
    dialect: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="For SQL: sqlite (the default), duckdb, postgres, mysql, clickhouse, spark, bigquery, snowflake or "
            "sqlserver.",
        ),
    ] = None,
    table: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The table that SQL reads (default: flows), or Sigma's log source (default: the meter's own log). For "
            "a packet filter, a name that lets several models be loaded side by side.",
        ),
    ] = None,
    lookup: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For SQL from a model with entities: write their pasts as CSV.")
    ] = None,
    host: Annotated[
        list[str] | None,
        typer.Option(metavar="ADDRESS", help="Judge the flows of this address or network. Repeatable."),
    ] = None,
    interface: Annotated[str | None, typer.Option(metavar="NAME", help="Judge the flows on this interface.")] = None,
    exempt: Annotated[
        list[str] | None,
        typer.Option(metavar="WHAT", help="Never judge this address, network or port (such as tcp/2222). Repeatable."),
    ] = None,
    admin_port: Annotated[
        int | None,
        typer.Option(metavar="PORT", help="Logins to this TCP port are never dropped (default: 22; 0 for none)."),
    ] = None,
    enforce: Annotated[
        bool, typer.Option("--enforce", help="Drop flows outside the rules. Needs --host or --interface.")
    ] = False,
) -> None:
    """Write a model's rules for a database, a SIEM, a firewall or an intrusion detector.

    A firewall only logs and counts, unless --enforce is given. Nothing is loaded: the file says how to do that.

    \b
    Examples:
      ringfence export web.fence --to sql --dialect postgres --table flows
      ringfence export web.fence --to nftables --host 192.0.2.7 -o web.nft
      ringfence export incidents.json --incident 2 --to nftables -o block.nft
    """
    from ringfence._support.storage import write_private
    from ringfence.model import load_model
    from ringfence.model.baseline_file import baseline_path

    if to.lower() not in TARGETS:
        raise InputError(f"Cannot export to {to!r}. Choose one of: {', '.join(TARGETS)}.")
    for path in output, lookup:
        require_safe_output(path, [model, baseline_path(model)])
    given = {
        "dialect": dialect,
        "table": table,
        "hosts": host or None,
        "interface": interface,
        "exempt": exempt or None,
        "admin_port": admin_port,
        "enforce": enforce or None,
    }
    options = {name: value for name, value in given.items() if value is not None}
    if lookup and (incident is not None or to.lower() != "sql" or lookup == output):
        raise InputError("--lookup goes with a model and --to sql, and needs a file of its own.")
    if incident is None:
        loaded = load_model(model)
        text = loaded.export(to.lower(), **options)
        if lookup:
            # It is for a database, so its cells stay exactly as they are.
            write_private(lookup, loaded.lookup_table().write_csv().encode())
            note(f"Wrote {lookup}.")
    else:
        text = incident_text(model, incident, to.lower(), options)
    if output is not None and str(output) != "-":
        with atomic_write(output) as temporary:
            temporary.write_bytes(text.encode())
        note(f"Wrote {output}.")
    else:
        print_data(text)
