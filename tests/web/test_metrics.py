import re
import subprocess
from collections import Counter
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from stream_gd.baseline.scores import LEARNERS, Errors, Scores
from stream_gd.learning.document import CorrectionDocument, ModelError, SeasonProfile, SignalWeight
from stream_gd.learning.results import Tally
from stream_gd.learning.state.published import Sizes
from stream_gd.service.status.directory import Directory
from stream_gd.service.status.worker_status import Totals
from stream_gd.web.metrics import ErrorCounter
from tests.support.programs import program
from tests.support.web import Worker, plane

GOLDEN = Path(__file__).with_name("metrics.txt")
MANUAL = Path(__file__).parents[2] / "docs/monitoring.md"


def scrape(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return [sample for family in families for sample in family.samples]


def models_in(samples):
    return {sample.labels["model"] for sample in samples if "model" in sample.labels}


@pytest.fixture
def full_page(serve):
    """Every metric, each with a value of its own, so that no two can be confused."""
    worker = Worker(interval=0.9)
    view = worker.learner.publish()
    numbers = {"loss": 0.5, "optimal_loss": 0.25, "gradient_norm": 0.125, "r2": 0.75}
    weights = {"intercept": 1.5, "weights": {"x1": 2.5, "x2": -3.5}, "window_samples": 50}
    seasons = {
        "1d": SeasonProfile(1800, [1, 2, *[None] * 46]),
        "7d": SeasonProfile(86400, [None, 7] + [None] * 5),
    }
    correction = CorrectionDocument({"last_label": SignalWeight(0.5, 50)}, 51, 52, seasons)
    numbers |= {"recent_error": 53, "usual_error": 54, "correction": correction}
    document = replace(view.document("default"), **numbers, **weights)
    view.worst = lambda *_: [ModelError("default", 53, 54, 55)]
    view.document, view.sizes = lambda _: document, Sizes(2, 3, 4, 5, 6, 7)
    tally = Tally(Counter(learned=10, rejected=11), Counter(key_evicted=12), 13, 0, 0, 15, 14)
    totals = Totals(tally, Errors(Fraction(16), Fraction(17)), Counter(empty=11), *range(18, 25))
    errors = {name: Errors(Fraction(30 + n), Fraction(40 + n)) for n, name in enumerate(LEARNERS)}
    baseline = Scores(27, 26, 25, errors, 28, not_yes_or_no=1)
    worker.show(totals=totals, baseline=baseline, partitions=8, lag=9, staleness=29.0)
    worker.show(weak_topics=1)
    return serve(worker).get("/metrics").text


def test_the_page_is_as_it_was(full_page):
    ours = "".join(line for line in full_page.splitlines(True) if "stream_gd_" in line)
    assert re.sub('version=".*?"', 'version="X"', ours) == GOLDEN.read_text()


def test_promtool_finds_no_fault(full_page):
    check = [program("promtool"), "check", "metrics"]
    subprocess.run(check, input=full_page, text=True, check=True)


def test_the_manual_lists_every_metric():
    names = re.findall(r"# TYPE stream_gd_(\w+)", GOLDEN.read_text())
    assert [name for name in names if not re.search(f"`{name}[`{{]", MANUAL.read_text())] == []


def test_log_loss_is_exported_while_every_label_is_0_or_1(serve):
    def exported(name):
        return {s.labels["learner"]: s.value for s in scrape(client) if s.name == name}

    given = {"stream_gd": 0.8, "river": 3.0, "river_logistic": 0.5, "base_rate": 0.25}
    yes, other = (
        Scores.of(np.full(2, label), {name: np.full(2, each) for name, each in given.items()})
        for label in (1.0, 2.0)
    )
    totals = Totals(Tally(scored=3, yes_or_no=3), Errors(log_loss=Fraction(7)))
    client = serve(worker := Worker().show(totals=totals, baseline=yes))
    losses = {name: -2 * np.log(each) for name, each in given.items() if name != "river"}
    assert exported("stream_gd_log_loss_total") == pytest.approx({"published": 7} | losses)
    assert exported("stream_gd_scored_total")["base_rate"] == 2
    worker.show(totals=totals + Totals(Tally(scored=1)), baseline=yes + other)
    assert exported("stream_gd_log_loss_total") == {}
    assert list(exported("stream_gd_scored_total")) == ["published", "stream_gd", "river"]


def test_the_weights_are_those_of_the_model_document(serve):
    client = serve(Worker(learning_rate=0.01).learn(plane(30)))
    exported = {
        s.labels["feature"]: s.value for s in scrape(client) if s.name == "stream_gd_weight"
    }
    assert exported == client.get("/weights").json()["weights"]


def test_series_stay_under_both_caps(serve):
    worker = Worker(key="k").learn(plane(20_000, [str(key) for key in range(20_000)]))
    samples = scrape(serve(worker))
    assert len(models_in(samples)) == 50
    totals = {sample.name: sample.value for sample in samples}
    assert (totals["stream_gd_models"], totals["stream_gd_exported_models"]) == (20_000, 50)
    capped = scrape(serve(worker, metrics_series=100))
    assert 50 < sum("model" in sample.labels for sample in capped) <= 100


def test_the_corrections_series_take_only_the_room_that_is_left(serve):
    worker = Worker(key="k").learn(plane(400, list("abcd")))
    samples = scrape(serve(worker, metrics_series=4 * 11 + 15))
    assert models_in(samples) == set("abcd")
    assert models_in(each for each in samples if "signal" in each.labels) == {"a"}


def test_evicted_keys_and_a_standbys_models_disappear(serve):
    worker = Worker(key="k", max_keys=2).learn(plane(2, ["a", "b"]))
    client = serve(worker)
    assert models_in(scrape(client)) == {"a", "b"}
    worker.learn(plane(2, ["b", "c"]))
    assert models_in(scrape(client)) == {"b", "c"}
    worker.show(phase="standby", models=Directory())
    assert models_in(scrape(client)) == set()


def test_keys_and_field_names_stay_text(serve):
    odd = 'a"} 1\nstream_gd_lag{x="\\ü'
    keys = [odd, "k" * 250 + "1", "k" * 250 + "2"]
    samples = scrape(serve(Worker(key="k", features=(odd, "x2")).learn(plane(30, keys))))
    assert {"model": odd, "feature": odd} in [sample.labels for sample in samples]
    assert sum(sample.name == "stream_gd_lag" for sample in samples) == 1
    assert len(models_in(samples)) == 3
    assert max(map(len, models_in(samples))) < 250


def test_small_errors_still_register_after_a_huge_one():
    counter, total, readings = ErrorCounter(), Fraction(), [0.0]
    steps = [3, 10**18, 0, 1, 2, 10**40, 5, 5]
    for step in steps:
        total += step
        readings.append(counter.read(total))
    # As Prometheus does, take a fall to mean that the counter began again at zero.
    rises = [now - before if now >= before else now for before, now in pairwise(readings)]
    assert rises == pytest.approx(steps)
