"""What an export to a packet filter does and does not enforce, in words: at the top of the file, and as notes."""

import logging
import textwrap
from collections.abc import Iterable

from ringfence._support.arguments import argument
from ringfence._support.runs import runs
from ringfence.export.figures import Figures, describe_figures
from ringfence.export.policy import Policy
from ringfence.export.scope import Scope, spell
from ringfence.export.sight import COUNTERS, FILTERS

log = logging.getLogger(__name__)

# A range of more allowed ports than this is worth a warning.
_WIDE_RANGE = 100


def statement(policy: Policy, scope: Scope, figures: Figures | None) -> list[str]:
    """The sentences. They hold no text from a user's file, only numbers and the names of quantities."""
    lines = [_action(scope), *_enforced(policy), *describe_figures(figures), *_reach(scope)]
    for line in lines:
        log.info(line)
    return lines


def comment(lines: Iterable[str]) -> str:
    """Sentences as `#` comments."""
    return "".join(
        textwrap.fill(line, 118, initial_indent="# ", subsequent_indent="#   ", break_on_hyphens=False) + "\n"
        for line in lines
    )


def _action(scope: Scope) -> str:
    if scope.enforce:
        return "Flows outside the rules are reported and DROPPED."
    return (
        f"Flows outside the rules are reported, and nothing is dropped. Export with {argument('enforce')} to drop them."
    )


def _enforced(policy: Policy) -> list[str]:
    limited = [counter for counter in COUNTERS if any(counter in allowance.limits for allowance in policy.allowances)]
    tested: list[str] = [quantity for quantity in ("protocol", "port") if quantity in policy.columns]
    lost = ["lower bounds, as a running flow has yet to reach them"] if policy.columns.keys() & set(COUNTERS) else []
    if len(policy.columns) < len(policy.rules.schema.features):
        lost.append(f"packet counts, which {policy.target} does not keep")
    if limited:
        tested.append(f"upper bounds on {', '.join(limited)}")

    lines = [f"Tested: {'; '.join(tested) or 'nothing'}."]
    if lost:
        lines.append(f"Not tested: {'; '.join(lost)}. `ringfence watch` applies the full rules when a flow ends.")
    if not limited:
        lines.append(
            "No flow is limited in size. That takes packets and bytes counted as a filter counts them: fit on a "
            "capture, or on Zeek's conn.log."
        )
    else:
        lines.append("A limit holds for a flow's whole life, so exempt tunnels and whatever else outlasts a capture.")
        lines += filter(None, [FILTERS[policy.target].caveat])
    wide = dict.fromkeys(
        f"{allowance.transport}/{low}-{high}"
        for allowance in policy.allowances
        for low, high in runs(allowance.ports)
        if allowance.transport and high - low >= _WIDE_RANGE
    )
    if wide:
        lines.append(f"The rules allow whole ranges of ports, so a new port there is not reported: {', '.join(wide)}.")
    return lines


def _reach(scope: Scope) -> list[str]:
    hosts = f" to or from {', '.join(map(spell, scope.hosts))}" if scope.hosts else ""
    interface = f" on {scope.interface}" if scope.interface else ""
    versions = {host.version for host in scope.hosts}
    family = f" No IPv{6 if 4 in versions else 4} traffic is judged." if len(versions) == 1 else ""
    ports = (f"{name}/{low}" + (f"-{high}" if high > low else "") for name, low, high in scope.exempt_ports)
    exempt = ["loopback", "ICMP", "DHCP", *map(spell, scope.exempt_hosts), *ports]
    lines = [f"Scope: all flows{hosts}{interface}.{family}", f"Exempt: {', '.join(exempt)}."]
    if scope.enforce and scope.admin_port:
        lines.append(
            f"So that you are not locked out, logins to tcp/{scope.admin_port} are reported but never dropped "
            f"({argument('admin_port')})."
        )
    return lines
