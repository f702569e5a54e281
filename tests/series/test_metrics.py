"""The default on simulated service metrics: what it finds, what it leaves alone, and what it says."""

import re

import numpy as np
import polars as pl
import pytest

import ringfence as rf
from tests.series.metrics import DAY, HISTORY, SIZE, at, moment, timed, traffic
from tests.series.waves import near, wave


def later_spans(values, **options):
    table = timed(rps=values)
    return rf.WindowDetector().fit(table[:HISTORY]).find(table[HISTORY:], **options)


def extents(spans):
    return sorted((start + HISTORY, end + HISTORY) for start, end in spans["start", "end"].rows())


def as_counter(rates):
    counter = np.cumsum(rates)
    for reset in (1000, 4000, HISTORY + 100):
        counter[reset:] -= counter[reset]
    return counter


CLEAN = {
    "sparse counts": lambda random, size: random.poisson(0.02, size),
    "sparse amounts": lambda random, size: random.exponential(size=size) * (random.random(size) < 0.02),
    "heavy tails": lambda random, size: random.standard_t(3, size),
    "lognormal": lambda random, size: random.lognormal(size=size),
    "random walk": lambda random, size: random.normal(size=size).cumsum(),
    "filling disk": lambda random, size: 40 + np.arange(size) / 600 + random.normal(0, 0.02, size),
    "counter": lambda random, size: random.poisson(50, size).cumsum(),
}


@pytest.mark.parametrize("kind", CLEAN)
def test_clean_series_seldom_give_a_span(kind):
    alone = trained = 0
    for seed in range(20):
        table = timed(value=CLEAN[kind](np.random.default_rng(seed), 4000))
        alone += not rf.WindowDetector().find(table[:2000]).is_empty()
        trained += not rf.WindowDetector().fit(table[:2000]).find(table[2000:]).is_empty()
    assert alone <= 2 and trained <= 2


@pytest.mark.parametrize("change", [np.copy, as_counter, lambda values: values * (1 + np.arange(SIZE) / DAY / 100)])
def test_the_calendar_growth_and_resets_are_no_faults(change):
    assert later_spans(change(traffic())).is_empty()


@pytest.mark.parametrize(
    ("where", "change", "words"),
    [
        (at(2, 12, 1), lambda old: 0, "rps fell to 0 from 2024-01-24 12:00 to 12:55; usually 4"),
        (at(2, 12, 0), lambda old: old + 100, "at 2024-01-24 12:00"),
        (at(2, 13, 2), lambda old: old * 0.7, "fell"),
        (at(2, 2, 0.5), lambda old: old - 200, "at that time of day"),
        (at(2, 9, 6), lambda old: np.nan, "rps reported nothing from 2024-01-24 09:00 to 14:55"),
        (at(2, 12.5, 3), lambda old: old[0], "stuck at"),
    ],
)
def test_a_span_is_its_event_even_if_the_history_has_worse(where, change, words):
    values = traffic()
    values[9 * DAY + 144] *= 10
    values[10 * DAY + 144 : 10 * DAY + 168] = 0
    values[where] = change(values[where])
    spans = later_spans(values)
    assert extents(spans) == [(where.start, where.stop)] and words in spans["reason"][0]


def test_a_weekday_that_looks_like_a_sunday():
    values = traffic()
    values[at(2, 0, 24)] = values[at(6, 0, 24)]
    ((start, end),) = extents(later_spans(values))
    assert at(2, 6, 0).start <= start < end <= at(2, 22, 0).stop and end - start > DAY / 2


def test_an_outage_that_recurs_is_found_each_time():
    values = traffic()
    outages = [at(day, 12, 1) for day in range(5)]
    for outage in outages:
        values[outage] = 0
    assert extents(later_spans(values)) == [(outage.start, outage.stop) for outage in outages]


def test_a_counter_is_judged_by_its_rate():
    values = traffic()
    values[at(2, 12, 2)] = 0
    assert "rps per 5 min fell to 0 from 2024-01-24 12:00 to 13:55" in later_spans(as_counter(values))["reason"].item()


@pytest.mark.parametrize("count", [1, 3, 10])
def test_spikes_do_not_excuse_each_other(count):
    values = np.random.default_rng(0).normal(100, 1, 4000)
    places = np.linspace(300, 3700, count).astype(int)
    values[places] += 50
    assert sorted(rf.WindowDetector().find(values)["peak"]) == places.tolist()


def test_a_job_that_runs_like_clockwork_is_no_fault():
    values = np.random.default_rng(0).normal(100, 1, 8000)
    values[100::400] += 50
    values[5150] += 200
    assert rf.WindowDetector().find(values)["peak"].to_list() == [5150]


@pytest.mark.parametrize("length", [80, 1000])
def test_a_saturation_lasts_to_the_end(length):
    random = np.random.default_rng(0)
    values = np.append(random.normal(35, 2, 4000 - length), random.normal(99, 0.3, length))
    scan = rf.WindowDetector().scan(values)
    assert scan.spans["start", "end"].rows() == [(4000 - length, 4000)]
    assert (scan.scores > scan.threshold).sum() == length


@pytest.mark.parametrize("seed", range(4))
def test_a_noisy_stretch_is_one_span_and_two_spikes_are_two(seed):
    values = wave(5000, seed, noise=0.1, period=250)
    values[2000:2250] += np.random.default_rng(seed + 9).normal(0, 0.4, 250)
    values[[4000, 4045]] += 3
    spans = rf.WindowDetector().find(values).sort("start")
    assert near(spans["peak"][0], 2000, 2250) and spans["peak"][1:].to_list() == [4000, 4045]


def test_heavy_tailed_noise_on_a_wave_is_no_fault_and_hides_none():
    false_alarms = found = 0
    for random in map(np.random.default_rng, range(10)):
        history, clean = wave(noise=0) + 0.1 * random.standard_t(3, (2, 2000))
        dented = clean.copy()
        dented[1200:1250] -= 0.6 * wave(50, noise=0)
        for detector in rf.WindowDetector(), rf.WindowDetector().fit(history):
            false_alarms += not detector.find(clean).is_empty()
            found += any(near(peak, 1200) for peak in detector.find(dented)["peak"])
    assert false_alarms <= 2 and found >= 18


def test_office_hours_are_no_silence_but_a_missing_afternoon_is():
    table = timed(rps=traffic()).filter(pl.col("time").dt.weekday() <= 5, pl.col("time").dt.hour().is_between(9, 16))
    history, later = table.filter(pl.col("time") < moment(HISTORY)), table.filter(pl.col("time") >= moment(HISTORY))
    detector = rf.WindowDetector().fit(history)
    assert detector.find(later).is_empty()
    afternoon = at(2, 13, 2)
    scan = detector.scan(later.filter(~pl.col("time").is_between(moment(afternoon.start), moment(afternoon.stop - 1))))
    assert scan.spans["reason"].item() == "rps reported nothing from 2024-01-24 13:00 to 14:55"
    assert scan.scores.max() == scan.spans["score"].item()


def test_the_calendar_keeps_to_the_local_clock():
    times = pl.datetime_range(moment(70 * DAY), moment(98 * DAY), "5m", time_zone="Europe/Paris", eager=True)
    table = pl.DataFrame({"time": times.dt.to_string("%Y-%m-%dT%H:%M:%S%:z")})
    by_day = times.dt.hour().is_between(8, 17).to_numpy()
    table = table.with_columns(rps=100 + 200 * by_day + np.random.default_rng(0).normal(0, 5, len(table)))
    assert rf.WindowDetector().fit(table[: 19 * DAY]).find(table[19 * DAY :]).is_empty()


def test_channels_that_fall_out_of_step():
    random = np.random.default_rng(0)
    drive = np.convolve(random.normal(size=7049), np.ones(50) / 7, "valid")
    flow, pressure = drive + random.normal(0, 0.03, (2, 7000))
    pressure[6000:6300] += np.hanning(300) * 0.8
    table = pl.DataFrame({"flow": flow, "pressure": pressure})
    span = rf.WindowDetector().fit(table[:5000]).find(table[5000:]).row(0, named=True)
    assert 1000 <= span["start"] < span["end"] <= 1300 and "fell out of step with" in span["reason"]


def test_channels_that_fail_together_are_named_together():
    cpu, rps = traffic(1) / 10, traffic(2)
    cpu[at(2, 12, 1)] = rps[at(2, 12, 1)] = 0
    table = timed(cpu=cpu, rps=rps)
    reason = rf.WindowDetector().fit(table[:HISTORY]).find(table[HISTORY:])["reason"].item()
    assert re.match("(cpu and rps|rps and cpu) fell to 0", reason)


@pytest.mark.parametrize("seed", range(6))
def test_the_figures_of_a_reason_are_those_of_its_span(seed):
    random = np.random.default_rng(seed)
    values = traffic(seed) if seed % 2 else 100 + 20 * wave(3000, seed)
    start = random.integers(500, 2500)
    values[start : start + random.integers(20, 200)] *= random.choice([0.5, 2.0])
    spans = rf.WindowDetector().find(timed(rps=values), top=4)
    checked = 0
    for span in spans.iter_rows(named=True):
        own = values[span["start"] : span["end"]]
        truth = {
            "averaged": own.mean(),
            "fell as far as": own.min(),
            "rose as far as": own.max(),
            "range of": np.ptp(own),
        }
        for words, figure in re.findall(rf"({'|'.join(truth)}) (-?[\d,.]*\d)", span["reason"]):
            assert float(figure.replace(",", "")) == pytest.approx(truth[words], rel=0.006)
            checked += 1
        assert f"{span['start_time']:%Y-%m-%d %H:%M}" in span["reason"]
    assert checked


def test_the_normal_stretch_is_no_fault_and_does_not_change_with_top():
    values = traffic()
    for day in (3, 9, 16, 23):
        values[day * DAY + 144 : day * DAY + 156] = 0
    table = timed(rps=values)
    for detector, scanned in (rf.WindowDetector(), table), (rf.WindowDetector().fit(table[:HISTORY]), table[HISTORY:]):
        first = detector.find(scanned, top=1)
        assert first.equals(detector.find(scanned, top=9).head(1))
        assert values[first["nearest_start"][0] : first["nearest_end"][0]].min() > 400


def test_a_saved_model_judges_the_one_point_after_its_history(tmp_path):
    walk = np.random.default_rng(0).normal(size=2001).cumsum()
    rf.WindowDetector().fit(timed(level=walk)[:2000]).save(tmp_path / "walk.fence")
    detector = rf.load(tmp_path / "walk.fence")
    assert detector.find(timed(level=walk)[2000:]).is_empty()
    assert "jumped to" in detector.find(timed(level=walk + 30)[2000:])["reason"].item()


def test_another_interval_is_refused():
    table = timed(rps=traffic())
    with pytest.raises(rf.InputError, match="every 15 min, and the training series every 5 min"):
        rf.WindowDetector().fit(table[:HISTORY]).find(table[HISTORY::3])


def test_a_series_without_dates_is_judged_without_the_calendar(caplog):
    values = traffic(size=6 * DAY)
    detector = rf.WindowDetector().fit(timed(rps=values)[: 5 * DAY])
    values[5 * DAY + 100] = 5000
    assert detector.find(values[5 * DAY :])["peak"][0] == 100 and "time of day is left out" in caplog.text


def test_what_a_reason_calls_usual_has_been_seen():
    hour = np.arange(SIZE) % DAY / DAY * 24
    busy = (hour > 9) & (hour < 12)
    noise = np.random.default_rng(0).lognormal(0, 0.15, SIZE)
    cpu = np.minimum(np.where(busy, 95, 30) * noise, 100)
    cpu[at(day=0, hour=10, hours=1)] = 1
    reason = later_spans(cpu)["reason"][0]
    assert float(re.search(r"usually [\d.]+ to ([\d.]+)", reason)[1]) == 100
