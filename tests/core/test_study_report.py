"""The call-centre example from its CSV to its report, and reports in a real browser."""

import json
from contextlib import contextmanager

import pytest
from desflow import SimulationContext
from desflow.study import experiment
from services.browser import chromium, tab
from services.runs import desflow
from services.server import wait_until


@pytest.fixture(scope="module")
def browser():
    with chromium() as found:
        yield found


@contextmanager
def report(browser, folder, **options):
    """The page with every chart drawn. It may fetch nothing, and log no error."""
    with tab(browser, offline=True, **options) as page:
        noise, address = [], (folder / "report.html").as_uri()
        page.on("request", lambda request: request.url == address or noise.append(request.url))
        page.on("console", lambda line: line.type != "error" or noise.append(line.text))
        page.goto(address)
        page.wait_for_selector(".chart .main-svg")
        assert page.locator(".chart").count() == page.locator(".chart:has(.trace)").count()
        yield page
        assert not noise


def test_three_commands_go_from_handle_times_to_a_roster(tmp_path, browser):
    desflow(tmp_path, "examples", "call-centre")
    services, times = tmp_path / "call-centre_services.yaml", "call-centre_handle-times.csv"
    line = desflow(tmp_path, "fit", times, "--column", "handle_time", "--line")
    assert line == services.read_text()
    found = json.loads(desflow(tmp_path, "experiment", "call-centre.yaml", "--json"))
    assert list(found["recommended"]["values"].values()) == [6, 3, 6]
    with report(browser, tmp_path / "call-centre-experiment") as page:
        assert page.inner_text("h1") == "Recommended: early 6, middle 3, late 6"
        assert page.locator(".tile .big").first.inner_text() == "90 h"
        sections = ["Designs compared", "Hour by hour", "Warm-up", "Method"]
        assert page.locator("h2").all_inner_texts() == sections
        assert page.locator("tbody tr").count() == 27
        hourly = page.locator("figure:has-text('service level by hour') .chart")
        shown = hourly.evaluate("chart => chart.data[0].y")
        assert len(shown) == 12
        assert min(shown) > 80
        page.set_viewport_size({"width": 380, "height": 700})
        wait_until(lambda: page.evaluate("document.body.scrollWidth") <= 380, "the page to fit")


def test_a_users_text_stays_text(tmp_path, browser):
    odd = "</script><b>\"$x\" & <a href='#'>y</a>"
    app = SimulationContext(odd, random_seed=1, warmup=5).add_resource("desk").add_variable("v", "")
    app.add_service("work", "exponential", rate=2).add_task(
        "serve", service="work", resource="desk"
    )
    app.add_arrival("people", "exponential", rate=1, spawn="serve", attributes={"kind": odd})
    app.with_measures(**{"<i>late": {"time_in_system": "people", "by": "kind"}})
    experiment(app, until=50, sweep={"variables.v": [odd, "plain"]}, replications=3, out=tmp_path)
    with report(browser, tmp_path) as page:
        assert page.title() == f"{odd}: 2 designs compared"
        assert page.locator("td.value").first.inner_text() == odd
        assert page.locator("figure:has-text('by kind') .xtick").text_content() == odd
        assert page.locator("main b, main a, main i").count() == 0
