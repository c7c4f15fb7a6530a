import json
from pathlib import Path

import numpy as np
import pytest
from desflow import DistributionConfig
from desflow.study.fitting import FitError, fit, fit_times
from support import desflow, load

TRACES = Path(__file__).parent / "traces"


def pasted(folder, found):
    """The distribution that a blueprint makes of the line."""
    app = load(folder, f"simulation: {{sim_id: s}}\nservices:\n  {found.line}\n")
    (config,) = app.compile_parameters().service.values()
    return config


def column(folder, *cells, name="time"):
    path = folder / "times.csv"
    path.write_text(f"id,{name}\n" + "".join(f"{n},{c}\n" for n, c in enumerate(cells)))
    return path


@pytest.mark.parametrize("whole_seconds", [False, True])
@pytest.mark.parametrize(
    ("dist", "parameters"),
    [
        ("exponential", {"rate": 1 / 200}),
        ("lognormal", {"mean": 300, "std": 240}),
        ("gamma", {"shape": 3, "scale": 80}),
        ("weibull", {"shape": 2.2, "scale": 400}),
        ("normal", {"mean": 500, "std": 100}),
        ("truncated_normal", {"mean": 150, "std": 150}),
        ("uniform", {"low": 100, "high": 400}),
        ("triangular", {"low": 100, "mode": 200, "high": 700}),
    ],
)
def test_the_true_family_wins_and_its_line_loads(tmp_path, dist, parameters, whole_seconds):
    times = DistributionConfig(dist, **parameters).family.draw(np.random.default_rng(4), 8000)
    found = fit_times(times.round() if whole_seconds else times)
    config = pasted(tmp_path, found)
    assert config.dist == found.ranking[0].dist == dist
    assert {key: config.parameters[key] for key in parameters} == pytest.approx(parameters, 0.06)
    assert sum(each.measured for each in found.histogram) == 8000
    assert all(abs(b.measured - b.expected) < 5 + 5 * b.expected**0.5 for b in found.histogram)


def test_two_humps_are_drawn_from_the_measured_times(tmp_path, caplog):
    rng = np.random.default_rng(1)
    times = np.r_[rng.normal(60, 5, 700), rng.lognormal(6.5, 0.4, 300)]
    config = pasted(tmp_path, fit_times(times))
    assert config.dist == "empirical" and "No family fits" in caplog.text
    assert config.family.moments() == pytest.approx((times.mean(), times.var()), 0.02)


@pytest.mark.parametrize(
    "times",
    [
        [5, 5, 5],
        [0, 0],
        [0, 7],
        [1000.001, 1000.002, 1000.004],
        [0] * 200 + [90],
        [1e-6, 3e-6, 2e-6, 9e-6] * 10,
        [60, 120] * 40,
        [*range(1, 60), 1e9],
    ],
)
def test_awkward_times_still_give_a_line_with_their_mean(tmp_path, times):
    found = fit_times(times)
    json.dumps(found.as_dict(), allow_nan=False)
    assert pasted(tmp_path, found).family.moments()[0] == pytest.approx(np.mean(times), 0.35)


def test_a_spreadsheet_export_is_read_without_its_total(tmp_path):
    command = ["fit", TRACES / "excel-durations.csv", "--column", "handle time", "--line"]
    done = desflow(*command, cwd=tmp_path)
    assert "4 times from 130 s to 1,249 s, mean 630 s" in done.stderr
    assert "█" in done.stderr
    assert done.stdout == "handle_time: {dist: exponential, rate: 1/630.1 s}\n"
    assert "line 9: left out the row 'Total'; if it is data, set --totals keep" in done.stderr
    assert "too few" in done.stderr


def test_a_doubtful_number_is_refused_with_the_option_that_settles_it(tmp_path):
    command = ["fit", TRACES / "thousands.csv", "--column", "seconds", "--json"]
    refused = desflow(*command, cwd=tmp_path)
    assert refused.returncode == 1 and "line 4" in refused.stderr and "--decimal" in refused.stderr
    result = json.loads(desflow(*command, "--decimal", ".", cwd=tmp_path).stdout)
    assert (result["count"], result["mean"], result["max"]) == (4, 630, 1249)


def test_a_total_without_a_label_is_left_out(tmp_path, caplog):
    path = column(tmp_path, 10, 25, 31, 66)
    assert fit(path, "time").max == 31 and "line 5: left out the sum" in caplog.text
    assert fit(path, "time", totals="keep").max == 66


def test_units(tmp_path):
    path = column(tmp_path, 2, "0:04:00", "90 s", name="Wait (min)")
    assert fit(path, "wait (min)").mean == 150
    assert fit(path, "wait (min)", unit="h").max == 7200
    with pytest.raises(FitError, match="unknown unit"):
        fit(path, "wait (min)", unit="furlong")


@pytest.mark.parametrize("cell", ["n/a", "-4"])
def test_a_cell_that_is_no_time_is_refused_by_line_or_skipped(tmp_path, caplog, cell):
    path = column(tmp_path, 10, cell, "", 30)
    with pytest.raises(FitError, match=r"line 3: column 'time'.*on_invalid"):
        fit(path, "time")
    assert fit(path, "time", on_invalid="skip").count == 2
    assert "line 4: left out a row with an empty cell" in caplog.text
    assert "line 3: left out a row with no valid time" in caplog.text


def test_what_cannot_be_fitted(tmp_path):
    with pytest.raises(FitError, match="did you mean 'time'"):
        fit(column(tmp_path, 1, 2), "tim")
    with pytest.raises(FitError, match="2 times or more"):
        fit(column(tmp_path, 1), "time")
    with pytest.raises(FitError, match="cannot be read"):
        fit(tmp_path / "none.csv", "time")
    with pytest.raises(FitError, match="from 0 to"):
        fit_times([1, float("nan")])
