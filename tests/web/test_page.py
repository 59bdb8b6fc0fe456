"""The live page in a real browser."""

import re
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from playwright.sync_api import expect

from stream_gd.baseline.scores import Errors, Scores
from stream_gd.learning.results import Status
from stream_gd.service.status.directory import Directory
from tests.support.browser import chromium, watched_page
from tests.support.web import Servers, Worker, noisy, plane


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def visit(browser, serve):
    homes = []

    def open_page(worker, query="", serve=serve, **http):
        homes.append(str(serve(worker, **http).base_url))
        page.goto(f"{homes[-1]}/{query}")
        return page

    with watched_page(browser, homes) as page:
        yield open_page


def sign_in(page, token):
    page.locator("#token").fill(token)
    page.keyboard.press("Enter")


def try_prediction(page, *values):
    for box, value in zip(page.locator("#inputs input").all(), values, strict=True):
        box.fill(value)
    page.get_by_role("button", name="Predict", exact=True).click()
    return page.locator("#prediction")


def test_it_follows_the_model_and_predicts(visit):
    worker = Worker()
    page = visit(worker)
    expect(page.locator("#status")).to_have_text("warming up")
    worker.learn(plane(1200))
    expect(page.locator("#status")).to_have_text("converged")
    expect(page.locator("#learned")).to_have_text("1,200")
    expect(page.locator("#weights .u-value")).to_have_text([re.compile(":"), "1", "2", "-3"])
    expect(page.locator("#pairs .u-value").nth(1)).to_have_text(re.compile(r"\d"))
    expect(page.locator("#weights .answer")).to_contain_text("y = 1 + 2 * x1 - 3 * x2.")
    expect(page.locator("#weights .table td").nth(6)).to_have_text("-3")
    expect(page.locator("#loss .answer")).to_contain_text("Yes. The weights are the best fit")
    expect(try_prediction(page, "1", "2")).to_have_text("y = -3")
    expect(page.locator("#parts td")).to_contain_text(["1", "2", "-6"])
    expect(try_prediction(page, "abc", "2")).to_contain_text("'x1' is 'abc'")


def test_it_shows_the_correction_the_seasons_and_the_worst_key(visit):
    hours, events = np.arange(2000) // 2, noisy(plane(2000, ["a", "b"]))
    peak = 20 * (hours % 24 == 17)
    worker = Worker(key="k", time="t", window=500)
    worker.learn(replace(events, labels=events.labels + peak, times=3600.0 * hours))
    broken = replace(noisy(plane(20, ["b"]), 5), times=3600.0 * np.arange(1000, 1020))
    page = visit(worker.learn(broken))
    expect(page.locator("#correction .answer")).to_contain_text("lower than the bare fit's")
    expect(page.locator("#correction .answer")).to_contain_text("the seasons")
    expect(page.locator("#seasons .answer")).to_contain_text("Highest in the hour from 17:00")
    expect(page.locator("#seasons canvas")).to_have_count(2)
    expect(page.locator("#surprises .answer")).to_contain_text("Yes:")
    expect(page.locator("#keys .answer")).to_have_text(re.compile(r"^b: its recent error"))
    page.locator("#keys a").first.click()
    expect(page.locator("#model")).to_have_value("b")


def test_a_rate_that_overshoots_is_labelled_and_the_advice_is_stable(visit):
    page = visit(Worker(learning_rate=5).learn(plane(200)))
    expect(page.locator("#status")).to_have_text("diverging")
    expect(page.locator("#loss .answer")).to_contain_text("textbook descent")
    assert float(page.locator("#r2").inner_text()) <= 0
    advice = re.search(r"below ([\d.]+)\.", page.locator("#notice").inner_text())[1]
    statuses = Worker(learning_rate=advice).learner.process(plane(2000)).statuses
    assert set(statuses[50:]) == {Status.READY}


def test_a_wild_baseline_is_reported_without_taking_over_the_chart(visit):
    means = {"stream_gd": 2, "river": 10**9, "last_label": 4}
    errors = {name: Errors(Fraction(mean)) for name, mean in means.items()}
    scores = Scores(scored=1, errors=errors, blow_ups=1, not_yes_or_no=1)
    page = visit(Worker().show(baseline=scores))
    shown = [re.compile(":"), "2", "1e9 (off the chart)", "4"]
    expect(page.locator("#errors .u-value")).to_have_text(shown)
    expect(page.locator("#errors .answer")).to_contain_text("the last label. River blew up")


def test_charts_survive_any_magnitude_and_a_change_of_scheme(visit):
    page = visit(Worker())
    expect(page.locator("#loss canvas")).to_be_visible()
    page.evaluate("""async () => {
        const extremes = [[10, 1e-31], [1e-300, 1e-40], [1e-33, 1e100], [1e100, 1e200], [0, 0],
                          [null, null], [1e8, 1e8 + 1.5e-8], [-1e50, 1e50], [1e50, 1e50]];
        const draw = (xs, values, scale) => {
            const box = document.body.appendChild(document.createElement("div"));
            const x = {label: "x", values: xs, unit: "number"};
            lineChart(box)({x, y_label: "y", scale, lines: [{label: "a", values}]});
        };
        for (const values of extremes) {
            for (const scale of ["log", "linear", "trimmed"]) draw([1, 2], values, scale);
            if (values[0] != null) draw(values, [1, 2], "linear");
            await new Promise(requestAnimationFrame);
        }
    }""")
    marker = page.locator("#loss .u-marker").nth(1)
    expect(marker).to_have_css("border-top-color", "rgb(37, 99, 235)")
    page.emulate_media(color_scheme="dark")
    expect(marker).to_have_css("border-top-color", "rgb(110, 162, 255)")


def test_a_zoom_and_a_line_hidden_by_keyboard_outlast_updates(visit):
    worker = Worker().learn(plane(60))
    page = visit(worker)
    chart, reset = page.locator("#weights .u-over"), page.get_by_role("button", name="Reset zoom")

    def time_at_the_middle():
        chart.hover(position={"x": 100, "y": 50})
        return page.evaluate("document.querySelector('#weights .u-value').textContent")

    time_at_the_middle()
    page.mouse.down()
    page.mouse.move(chart.bounding_box()["x"] + 400, chart.bounding_box()["y"] + 50, steps=4)
    page.mouse.up()
    before = time_at_the_middle()
    reset.focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    for learned in "120", "180":
        worker.learn(plane(60))
        expect(page.locator("#learned")).to_have_text(learned)
    hidden = page.get_by_role("button", name="(intercept)", pressed=False)
    expect(hidden).to_be_focused()
    assert time_at_the_middle() == before
    reset.click()
    expect(reset).to_be_hidden()


def test_every_line_looks_different_and_keeps_its_whole_name(visit):
    levels = [f"a level whose long name is the same until number {row % 14}" for row in range(200)]
    events = replace(plane(200), levels=(levels,))
    page = visit(Worker(categorical="c", window=200).learn(events))
    page.set_viewport_size({"width": 390, "height": 800})
    markers = page.locator("#weights .u-series:not(:first-child) .u-marker")
    expect(markers).to_have_count(16)
    assert len(set(markers.evaluate_all("all => all.map(each => each.style.border)"))) == 16
    page.wait_for_function("() => document.documentElement.scrollWidth <= 390")
    expect(try_prediction(page, "1", "2", "new")).to_contain_text('c has no level "new"')
    expect(try_prediction(page, "1", "2", levels[0])).to_have_text("y = -3")


def test_the_picker_finds_one_key_among_many(visit):
    keys = [f"shop-{number}" for number in range(100_000)]
    worker = Worker(key="@key").learn(plane(100_000, keys)).learn(plane(40, ["shop-77777"]))
    page = visit(worker)
    expect(page.locator("#model-count")).to_have_text("Model (of 100,000)")
    page.locator("#model").fill("77777")
    expect(page.locator("#models option")).to_have_count(1)
    page.locator("#model").fill(page.locator("#models option").get_attribute("value"))
    page.keyboard.press("Enter")
    expect(page.locator("#rows")).to_have_text("41")
    expect(try_prediction(page, "1", "2")).to_have_text("y = -3")
    page.reload()
    expect(page.locator("#model")).to_have_value("shop-77777")
    page.locator("#model").press("Enter")
    assert page.url.endswith("?model=shop-77777")


def test_users_text_stays_text(visit):
    markup = "<img src=x>&amp;"
    worker = Worker(key="k", features=(markup, "__proto__"), target=f"{markup}y")
    page = visit(worker.learn(plane(60, [markup])).show(diagnosis=markup))
    for shown in "#weights .u-legend", "#weights .table", "#inputs", "#task", "#notice":
        expect(page.locator(shown)).to_contain_text(markup)
    expect(page.locator("#model")).to_have_value(markup)
    expect(try_prediction(page, "1", "2")).to_have_text(f"{markup}y = -3")
    expect(page.locator("img")).to_have_count(0)


def test_it_asks_for_the_token_and_carries_it_to_the_other_pages(visit):
    page = visit(Worker().learn(plane(60)), http_token="s3cret")
    for wrong in "wrong", "s3cret\N{RIGHT SINGLE QUOTATION MARK}", "\N{CYRILLIC SMALL LETTER ES}":
        sign_in(page, wrong)
        page.reload()
        expect(page.locator("#notice")).to_contain_text("refused")
        expect(page.locator("main")).to_be_hidden()
    sign_in(page, "s3cret")
    expect(page.locator("#status")).to_have_text("converged")
    for link, text in ("Metrics", "stream_gd_weight{"), ("API", '"/predict"'):
        page.get_by_role("link", name=link).click()
        expect(page.locator("#raw")).to_contain_text(text)
        assert "s3cret" not in page.url


def test_old_figures_stay_dim_when_the_token_changes(visit, serve):
    worker = Worker().learn(plane(60))
    with Servers() as short_lived:
        page = visit(worker, serve=short_lived)
        expect(page.locator("#status")).to_have_text("converged")
    serve(worker, http=page.url.split("/")[2], http_token="another")
    expect(page.locator("#login")).to_be_visible()
    expect(page.locator("main")).to_have_css("opacity", "0.5")
    sign_in(page, "another")
    expect(page.locator("main")).to_have_css("opacity", "1")


def test_it_says_why_there_is_nothing_to_show(visit):
    worker = Worker(key="@key").show(phase="standby", detail="standing by", models=Directory())
    with Servers() as short_lived:
        page = visit(worker, "?model=a%26b", serve=short_lived)
        expect(page.locator("#notice")).to_contain_text("standing by")
        worker.show(models=Directory(peers={0: "http://owner.example"}))
        link = "http://owner.example/?model=a%26b"
        expect(page.locator("#notice a")).to_have_attribute("href", link)
    expect(page.locator("#status")).to_have_text("offline")
