"""What the nftables and iptables exports share."""

from ringfence.network.meters import Quantity

# Conntrack labels, not marks: VPNs and policy routing give a meaning to every bit of the mark.
# A flow that conntrack met before any rule used labels has no room for them, so a missing label must do no harm.
REPORTED = 126  # the flow has been logged
# Only a flow that began under enforcing rules may be dropped. Of an older one, which end opened it is a guess.
DROPPABLE = 124

LOG_GROUP = 7046
LOGS_A_SECOND, LOG_BURST = 10, 100

CONNTRACK_COUNTERS: dict[Quantity, tuple[str, str]] = {
    "orig_packets": ("original", "packets"),
    "reply_packets": ("reply", "packets"),
    "orig_bytes": ("original", "bytes"),
    "reply_bytes": ("reply", "bytes"),
}
# For each direction of a packet, which of its ports is the server's.
SERVER_PORT = {"original": "dport", "reply": "sport"}
