"""What an earlier release stored, brought to the present format one version at a time."""

from ringfence._support.storage import State
from ringfence.detectors import DEFAULT
from ringfence.network.meters import Meter
from ringfence.rules import RuleSet


def upgraded(state: State, version: int) -> State:
    """The state of a model, as the present version would have stored it."""
    if state["kind"] != "table":
        return state
    for step in _STEPS[version - 1 :]:
        state = step(state)
    return state


def _from_version_1(state: State) -> State:
    """Version 1 knew no periods and set no rows aside. It allowed rare services, and kept the counts' columns apart.

    It had no baseline file, and held its detector itself.
    """
    summary = state["summary"]
    if summary is not None:
        services = [service | {"accepted": True, "proposal": None} for service in summary["services"]]
        summary = summary | {
            "where": None,
            "period": None,
            "why_no_counts": None,
            "set_aside": [],
            "services": services,
        }
        if state["detector"] and state["detector"]["params"].get("method") == "relative":
            summary["detector"] = DEFAULT  # It went by the name of the plain variant.
    rules = RuleSet.from_json(state["rules"])
    if state["meter"] is not None:
        rules = rules.counting_from(Meter.from_state(state["meter"]))
    baseline = state["detector"] and {
        "detector": state["detector"],
        "typical": state["typical"],
        "past": None,
        "lookups": {},
    }
    return state | {"summary": summary, "rules": rules.to_json(), "baseline": baseline}


_STEPS = (_from_version_1,)
