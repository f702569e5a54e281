"""Random rule sets, with rows at and next to each of their bounds."""

from math import inf, nan, nextafter

import polars as pl
from hypothesis import strategies as st

from ringfence.data.schema import Feature, Schema
from ringfence.rules import Condition, Rule, RuleSet

NAMES = ["Flow Bytes/s", 'a"b', "select", "<b>x</b>", "金额", "it's", "id.resp_p", "back`tick\\", "a\nb -- c", "%s?"]
TEXTS = ["tcp", "TCP", "=1+1", "two\nlines\r", "o'clock", 'q"', "back\\", "*", "a?c", "abc", "金额", "${env:HOME}", "1"]
AWKWARD = [0.0, 0.1, 0.3, 1e-9, 61.2, 16777216.0, 16777217.0, 1.7e9 + 400, 2.0**53, -5.0, 1e300, 0.1 + 0.2]

ANY_NUMBER = st.sampled_from(AWKWARD) | st.floats(allow_nan=False, allow_infinity=False, allow_subnormal=False)


@st.composite
def conditions(draw, feature, numbers):
    missing = draw(st.booleans())
    if feature.kind == "category":
        values = draw(st.lists(st.sampled_from(TEXTS), unique=True, max_size=8))
        return Condition(feature.name, None, tuple(values), draw(st.booleans()), missing)
    if feature.kind == "code":
        values = draw(st.lists(st.sampled_from([0, 53, 80, 443]), unique=True))
        return Condition(feature.name, draw(st.sampled_from([None, (1024, 65535)])), tuple(values), missing=missing)
    low, high = sorted([draw(numbers), draw(numbers)])
    span = draw(st.sampled_from([(low, high), (-inf, high), (low, inf), (-inf, inf)]))
    return Condition(feature.name, span, draw(st.sampled_from([(), (), (inf,), (-inf, inf)])), missing=missing)


@st.composite
def rules_and_rows(draw, numbers=ANY_NUMBER, names=NAMES):
    names = draw(st.lists(st.sampled_from(names), min_size=1, max_size=3, unique=True))
    features = [Feature(name, draw(st.sampled_from(["numeric", "numeric", "code", "category"]))) for name in names]

    def group(least):
        chosen = draw(st.lists(st.sampled_from(features), unique=True, min_size=least))
        return tuple(draw(conditions(feature, numbers)) for feature in chosen)

    rules = RuleSet(Schema(tuple(features)), group(1), [Rule(group(0)) for _ in range(draw(st.integers(1, 3)))])
    rows = pl.DataFrame({"id": [0]})
    for feature in features:
        rows = rows.join(_telling_values(rules, feature).to_frame(), how="cross")
    return rules, rows.sample(min(len(rows), 400), seed=0).with_columns(id=pl.int_range(pl.len()))


def _telling_values(rules, feature):
    if feature.kind == "category":
        return pl.Series(feature.name, [*TEXTS, "never seen", None])
    own = [condition for group in rules.groups for condition in group if condition.feature == feature.name]
    bounds = {float(bound) for condition in own for bound in (*(condition.span or ()), *condition.values)}
    near = [value for bound in sorted(bounds) for value in (nextafter(bound, -inf), bound, nextafter(bound, inf))]
    return pl.Series(feature.name, [*near, 0.0, inf, -inf, nan, None], pl.Float64)


COUNTERS = ["orig_packets", "reply_packets", "orig_bytes", "reply_bytes"]
FLOW_SCHEMA = Schema(
    (Feature("dst_port", "code"), Feature("protocol", "category"), *(Feature(name, "whole") for name in COUNTERS))
)
PORTS = [22, 53, 67, 80, 443, 8080]


def flow_rules(envelope, *rules):
    """A rule set from mappings of a column to a set of values, or to a range."""

    def group(tests):
        return tuple(
            Condition(name, values=tuple(sorted(test))) if isinstance(test, set) else Condition(name, test)
            for name, test in tests.items()
        )

    return RuleSet(FLOW_SCHEMA, group(envelope), [Rule(group(rule)) for rule in rules])


def random_flow_rules(random):
    """Rules whose limits a flow of a dozen packets may or may not reach."""

    def group(chance, scale):
        tests = {
            "dst_port": random.choice([set(random.sample(PORTS, 4)), set(random.sample(PORTS, 2)), (80, 65535)]),
            "protocol": set(random.sample(["tcp", "udp", "gre"], 2 if scale == 1 else random.choice([2, 3]))),
            **{name: (random.randint(0, 2), random.randint(2, 12 * scale)) for name in COUNTERS[:2]},
            **{name: (random.randint(0, 99), random.randint(100, 6000 * scale)) for name in COUNTERS[2:]},
        }
        return {name: test for name, test in tests.items() if random.random() < chance}

    return flow_rules(group(0.3, 3), *(group(0.65, 1) for _ in range(random.randint(2, 6))))
