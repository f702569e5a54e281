"""nftables and iptables behind the same calls."""

import re

from tests.export import lab
from tests.export.strategies import flow_rules

WEB = flow_rules(
    {"orig_packets": (1, 500)},
    {"protocol": {"tcp"}, "dst_port": {80, 443}, "orig_bytes": (200, 5000), "reply_bytes": (200, 50_000)},
    {"protocol": {"udp"}, "dst_port": {53}, "orig_packets": (1, 2)},
)


class Firewall:
    def __init__(self, target):
        self.target = target

    def load(self, host, rules, **options):
        text = rules if isinstance(rules, str) else rules.export(self.target, **options)
        host.run(*(("nft", "-f", "-") if self.target == "nftables" else ("sh", "-s")), text=text)

    def remove(self, host):
        if self.target == "nftables":
            host.run("nft", "delete", "table", "inet", "ringfence")
        else:
            host.run("sh", "-s", "remove", text=WEB.export("iptables"))

    def packets(self, host, kind):
        """How many packets were "outside" or "uncounted"."""
        if self.target == "nftables":
            listed = host.run("nft", "list", "counter", "inet", "ringfence", f"packets_{kind}")
            return int(re.search(r"packets (\d+)", listed)[1])
        listed = host.run("sh", "-c", "iptables-save -c; ip6tables-save -c")
        return sum(map(int, re.findall(rf'\[(\d+):.*"packets {kind}"', listed)))

    def listing(self, host):
        if self.target == "nftables":
            return host.run("nft", "--stateless", "list", "ruleset")
        return host.run("sh", "-c", "iptables -S; ip6tables -S")


def logged_ports(read):
    return sorted(min(lab.headers(packet)[1:3]) for _, packet in read())
