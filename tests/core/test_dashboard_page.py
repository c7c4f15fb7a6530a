"""The dashboard's page, in a real browser."""

import re
from contextlib import contextmanager
from itertools import combinations

import pytest
from desflow import SimulationContext
from playwright.sync_api import expect
from services.browser import chromium, tab
from services.dashboard import RATE, SHOP, TILLS, serving
from services.server import wait_until
from support import Collector, load

expect.set_options(timeout=60_000)
BOXES = "cards => cards.map(card => card.getBoundingClientRect().toJSON())"
HOVER_MARKER = "plot => Plotly.Fx.hover(plot, {xval: plot.calcdata.at(-1)[0].x}, ['xy', 'xy2'])"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@contextmanager
def watching(browser, app, until=None, width=1280):
    """The page of a run. It may ask nothing of any other server."""
    asked = []
    with tab(browser, viewport={"width": width, "height": 800}) as page:
        page.on("request", lambda request: asked.append(request.url))
        with serving(app, until) as client:
            page.goto(client.link)
            yield page, client
    assert all(url.startswith(f"http://127.0.0.1:{client.port}/") for url in asked)


def enter(page, path, text):
    field = page.get_by_role("textbox", name=path)
    field.fill(text)
    field.press("Enter")
    return field


def test_a_queue_builds_and_drains(browser, tmp_path):
    with watching(browser, load(tmp_path, SHOP).add_egress(Collector())) as (page, client):
        card = page.locator(".card[title='tasks.pay']")
        expect(page.get_by_role("textbox", name=f"{RATE} /min")).to_have_value("6")
        enter(page, RATE, "90")
        expect(card.locator(".waiting")).to_have_text(re.compile(r"^([4-9]\d|\d{3,}) waiting"))
        expect(card).to_have_class(re.compile("bottleneck"))
        expect(page.locator("#bottleneck")).to_have_text("Bottleneck: tills")

        slider = page.get_by_role("slider", name=TILLS)
        box = slider.bounding_box()
        slider.hover(position={"x": 25, "y": box["height"] / 2})
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"], box["y"], steps=3)
        page.mouse.up()
        expect(card).to_contain_text("/ 12")
        expect(card.locator(".waiting")).to_have_text("0 waiting")
        expect(page.locator("#bottleneck")).to_be_hidden()

        page.get_by_text("Whole run").click()
        for chart in ("queue_length", "utilization", "throughput", "wait"):
            expect(page.locator(f"#chart-{chart} .point")).to_have_count(2)  # the markers
        queue = page.locator("#chart-queue_length .plot").evaluate("plot => plot.data[0].y")
        assert max(queue) >= 30 > queue[-1]
        expect(page.locator("#changes td:last-child")).to_have_text(["1 → 12", "6 → 90/min"])
        expect(page.locator("#sinks td").nth(1)).to_have_text(re.compile(r"^[1-9][\d,]+$"))
        expect(page.locator("#events")).to_contain_text('{"bags":2}')

        client.set(TILLS, 5)
        expect(slider).to_have_value("5")


def test_it_works_from_the_keyboard(browser, tmp_path):
    with watching(browser, load(tmp_path, SHOP), "1d") as (page, client):
        status, press = page.locator("#status"), page.keyboard.press
        expect(status).to_have_text("Running · 0%")
        press("p")
        expect(status).to_contain_text("Paused")
        press("Tab")
        press("Enter")
        expect(status).to_contain_text("Running")
        press("Tab")
        press("ArrowUp")
        client.until("state", lambda state: state["factor"] == 1 / 30)

        page.locator(".card").first.focus()
        for key in ("End", "Enter"):
            press(key)
        expect(page.locator("#chart-queue_length .legend span")).to_have_text(["packers"])

        press("/")
        page.keyboard.type("tills cur")
        expect(page.locator(".control")).to_have_count(1)
        for key in ("Tab", "Tab", "Tab", "ArrowRight", "ArrowRight"):
            press(key)
        client.until("parameters", lambda values: values[TILLS] == 3)

        field = enter(page, TILLS, "plenty")
        expect(field).to_have_accessible_description("expected a number, got 'plenty'")
        expect(field).to_have_value("3")
        enter(page, TILLS, "20")
        expect(page.locator(".refusal")).to_be_empty()
        page.get_by_role("button", name="Raise it").press("Enter")
        client.until("state", lambda state: state["parts"]["resources.tills"]["capacity"] == 20)


def test_names_and_payloads_stay_text_and_the_end_is_shown(browser):
    markup = '<a href="/x">a</a><img src=x>&amp;'
    app = SimulationContext(markup, factor=0.02, random_seed=1)
    app.add_resource(markup, current_cap=1).add_variable(markup, markup)
    app.add_service("work", dist="exponential", rate=1)
    app.add_arrival(markup, dist="exponential", rate=0.5, spawn=markup)
    app.add_task(markup, resource=markup, service="work", payload={"text": "<img src=y>"})
    with tab(browser) as page:
        with serving(app) as client:
            page.goto(client.link)
            enter(page, f"{markup}.variables.{markup}", "<img src=z>")
            expect(page.locator("h1")).to_have_text(markup)
            expect(page.locator(".card strong")).to_have_text([markup, markup])
            expect(page.locator("#events")).to_contain_text("<img src=y>")
            expect(page.locator("#changes")).to_contain_text("<img src=z>")
            expect(page.locator("#chart-wait .point")).to_have_count(1)
        expect(page.locator("#status")).to_have_text("Stopped")
        expect(page.locator("#pause")).to_be_disabled()

        def tooltip():
            page.locator("#chart-queue_length .plot").evaluate(HOVER_MARKER)
            return "".join(page.locator(".hoverlayer").all_text_contents())

        assert f"variables.{markup}: {markup} → <img src=z>" in wait_until(tooltip, "a tooltip")
        expect(page.locator("main img, a")).to_have_count(0)


def test_a_large_model_fits_a_narrow_page(browser):
    app = SimulationContext("Works", random_seed=1)
    app.add_arrival("job", dist="exponential", rate=1, spawn="t0")
    for n in range(200):
        app.add_resource(f"r{n}", current_cap=1).add_service(f"s{n}", dist="exponential", rate=2)
        ways = {f"t{(n + step) % 200}": 1 for step in (0, 1, 7)}
        app.add_task(f"t{n}", resource=f"r{n}", service=f"s{n}", next={"weights": ways})
        for name in "abc":
            app.add_variable(f"{name}{n}", n)
    with watching(browser, app, width=390) as (page, _):
        expect(page.locator(".card")).to_have_count(201)
        for a, b in combinations(page.locator(".card").evaluate_all(BOXES), 2):
            apart = max(a["left"] - b["right"], b["left"] - a["right"])
            assert max(apart, a["top"] - b["bottom"], b["top"] - a["bottom"]) > 0
        expect(page.locator("#chart-queue_length .legend li")).to_have_count(8)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        expect(page.locator("#controls-note")).to_have_text("Search to reach the other 201 paths")
        page.locator("#search").fill("r199")
        expect(page.locator(".control")).to_have_count(2)
