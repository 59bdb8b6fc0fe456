import json
from dataclasses import replace

from stream_gd.baseline.path_join import PathJoin
from stream_gd.web.bodies import Forecast, Prediction
from tests.support.messages import DAY, PATHS, Pipeline, announced, read_lines, sales
from tests.support.web import Worker

ROWS = announced(sales(40))


def learned(**settings):
    worker = Worker(**PATHS | settings)
    lines = [json.dumps(row).encode() for row in ROWS]
    return worker.learn(read_lines(lines, worker.learner.settings)[0])


def test_the_path_is_the_published_one_and_other_plans_can_be_tried(serve):
    client, published = serve(learned()), Pipeline(**PATHS).send(*ROWS).answers[-1]
    plans = [{"t": 40 * DAY, "promo": False}, {"t": 41 * DAY, "promo": True}]
    without, on_sale, unknown = client.post("/forecast?model=b", json=plans).json()["path"]
    assert on_sale["prediction"] > 1.3 * without["prediction"]
    assert ("unplanned" in on_sale, unknown) == (False, published["path"][2])
    answer = client.get("/forecast?model=b").json()
    assert answer == {"model": "b", "path": published["path"]}
    Forecast.model_validate(answer)
    asked = client.post("/predict", json=ROWS[-1] | {"y": None}).json()
    assert len(Prediction.model_validate(asked).path) == 3
    assert "Step" in client.get("/openapi.json").json()["components"]["schemas"]


def test_what_cannot_be_forecast_is_explained(serve):
    client = serve(learned())
    for answer, status, words in (
        (client.get("/forecast"), 400, "name a model"),
        (client.get("/forecast?model=z"), 404, "no model for 'z'"),
        (client.get("/forecast?model=a&size=2"), 422, "?size"),
        (client.post("/forecast?model=a", json={"t": 0, "promo": 1}), 422, "any step"),
        (client.post("/forecast?model=a", json={"t": 40 * DAY}), 422, "none of 'promo'"),
        (client.post("/forecast?model=a", json={"promo": 1}), 422, "'t' is missing"),
        (client.post("/forecast?model=a", json=[{"t": 0, "promo": "x"}]), 422, "not a number"),
        (serve(Worker()).get("/forecast"), 404, "--horizon"),
        (serve(Worker(**PATHS | {"horizon": "2000d"})).post("/predict", json=ROWS), 413, "paths"),
    ):
        assert (answer.status_code, words in answer.json()["error"]) == (status, True), answer.text


def test_levels_name_a_series_of_a_split_key(serve):
    client = serve(learned(key=None, groups="shop"))
    small, big = (client.get(f"/forecast?shop={shop}").json()["path"][0] for shop in "ab")
    assert small["prediction"] < 50 < 900 < big["prediction"]
    assert client.get("/forecast?shop=z").status_code == 404


def test_errors_by_step_reach_the_metrics_and_the_page(serve):
    worker = learned()
    join = PathJoin(worker.learner.settings)
    join.add(*worker.snapshot.last_batch)
    join.settle()
    worker.snapshot = replace(worker.snapshot, steps=join.scores)
    client = serve(worker)
    assert 'stream_gd_step_scored_total{step="3"} 74.0' in client.get("/metrics").text
    (card,) = (each for each in client.get("/live").json()["cards"] if each["name"] == "steps")
    assert [row[0] for row in card["table"]["rows"]] == ["1d", "2d", "3d"]
