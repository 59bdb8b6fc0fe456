import http.client
import json
from dataclasses import replace

import jsonschema
import pytest

from stream_gd.config.service import ServiceSettings
from stream_gd.service.status.directory import Directory
from tests.support.web import Worker, noisy, plane

ODD_KEYS = ["a b&c=d#e", "../ü/%41", "line\r\nSet-Cookie: x", "<b>"]
EVENT = {"x1": 1, "x2": 2}


def test_the_weights_reproduce_a_prediction_and_predicting_learns_nothing(serve):
    client = serve(Worker(learning_rate=0.01).learn(plane(30)))
    before = client.get("/weights").json()
    answer = client.post("/predict", json={**EVENT, "y": 1000}).json()
    weights = before["weights"]
    expected = before["intercept"] + weights["x1"] + 2 * weights["x2"]
    assert answer == {"model": "default", "status": "ready", "prediction": pytest.approx(expected)}
    assert before["optimal"]["weights"] == pytest.approx({"x1": 2, "x2": -3})
    assert client.get("/weights").json() == before


def test_a_list_is_answered_in_order_with_bad_events_in_place(serve):
    client = serve(Worker().learn(plane(100)))
    events = [{"x1": row / 1000, "x2": 0} for row in range(5000)]
    events[1] = {"x1": "abc"}
    answers = client.post("/predict", json=events).json()
    assert answers.pop(1)["status"] == "rejected"
    expected = [1 + row / 500 for row in range(5000) if row != 1]
    assert [answer["prediction"] for answer in answers] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "named"),
    [
        ("GET", "/weights?model=other", None, 404, "'default'"),
        ("POST", "/predict?model=other", '{"x1": 1}', 404, "'default'"),
        ("GET", "/models?limit=0", None, 422, "?limit"),
        ("GET", "/models?start=x", None, 422, "?start"),
        ("POST", "/predict", '{"x1": "abc"}', 422, "'x1'"),
        ("POST", "/predict", '{"x3": 1}', 422, "'x1', 'x2'"),
        ("POST", "/predict", '{"x1": ', 422, "JSON"),
        ("POST", "/predict", b"\xff\xfe", 422, ""),
        pytest.param("POST", "/predict", "[" * 20_000, 422, "", id="deep"),
        pytest.param("POST", "/predict", json.dumps([{}] * 10_001), 413, "10,000", id="long"),
        ("GET", "/predict", None, 405, "Not Allowed"),
        ("GET", "/docs", None, 404, "Not Found"),
    ],
)
def test_a_wrong_request_gets_a_json_error(serve, method, path, body, status, named):
    response = serve(Worker()).request(method, path, content=body)
    assert response.status_code == status
    assert named in response.json()["error"]


def test_the_size_limit_holds_with_or_without_a_declared_length(serve):
    client = serve(Worker(), max_request_size=100)
    body = json.dumps(EVENT).ljust(100).encode()
    assert client.post("/predict", content=body).status_code == 200
    chunked = client.post("/predict", content=iter([body, b" "]))
    assert chunked.status_code == 413
    assert "--max-request-size" in chunked.json()["error"]

    unsent = http.client.HTTPConnection(client.base_url.host, client.base_url.port, timeout=60)
    unsent.request("POST", "/predict", headers={"Content-Length": "1000000000"})
    assert unsent.getresponse().status == 413
    unsent.close()


def test_each_key_has_its_own_model(serve):
    client = serve(Worker(key="shop").learn(plane(400, ODD_KEYS)))
    for key in ODD_KEYS:
        assert client.get("/weights", params={"model": key}).json()["model"] == key
    answers = client.post("/predict", json=[{**EVENT, "shop": k} for k in ("<b>", "new")]).json()
    assert [answer["prediction"] for answer in answers] == [pytest.approx(-3), None]
    assert client.get("/weights?model=new").status_code == 404

    plain = client.get("/weights")
    assert plain.status_code == 400
    assert all(hint in plain.json()["error"] for hint in ("shop", "?model=", repr(ODD_KEYS[0])))


@pytest.mark.parametrize("key", [None, "shop"])
def test_the_weights_say_why_nothing_is_learned(serve, key):
    client = serve(Worker(key=key).show(diagnosis="no event has the target"))
    assert (
        "no event has the target" in client.get("/weights").json()["error" if key else "diagnosis"]
    )


def test_pages_cover_every_model_once(serve):
    keys = [f"Shop-{number}" for number in range(250)]
    client = serve(Worker(key="shop").learn(plane(250, keys)))
    seen, start = [], 0
    while start is not None:
        page = client.get("/models", params={"start": start}).json()
        assert page["total"] == 250
        seen, start = seen + page["models"], page["next"]
    assert seen == keys
    found = client.get("/models?search=shop-24&start=1&limit=2").json()
    assert (found["models"], found["total"], found["next"]) == (["Shop-240", "Shop-241"], 11, 3)


def test_every_models_weights_come_in_pages_of_bounded_size(serve, monkeypatch):
    monkeypatch.setattr("stream_gd.web.model_list._WEIGHTS_ON_A_PAGE", 4)
    client = serve(Worker(key="shop").learn(plane(400, ODD_KEYS)))
    first = client.get("/models?weights=true").json()
    last = client.get("/models", params={"weights": True, "start": first["next"]}).json()
    assert (len(first["weights"]), last["next"]) == (3, None)
    for key in ODD_KEYS:
        own = client.get("/weights", params={"model": key}).json()
        listed = (first["weights"] | last["weights"])[key]
        assert listed == {"intercept": own["intercept"], "weights": own["weights"]}


@pytest.mark.parametrize(
    ("phase", "health", "readiness"),
    [("standby", 200, 200), ("restoring", 200, 503), ("cut_off", 200, 503), ("stuck", 503, 503)],
)
def test_a_worker_without_models(serve, phase, health, readiness):
    client = serve(Worker().show(phase=phase, detail="the reason", models=Directory()))
    assert client.get("/healthz").status_code == health
    ready = client.get("/readyz")
    assert (ready.status_code, ready.json()) == (
        readiness,
        {"status": phase, "detail": "the reason"},
    )
    for refused in (
        client.get("/weights"),
        client.get("/models"),
        client.post("/predict", json=EVENT),
    ):
        assert refused.status_code == 503
        assert "the reason" in refused.json()["error"]
    assert client.get("/metrics").status_code == client.get("/live").status_code == 200


@pytest.fixture
def two_workers(serve):
    """Workers under --scale keys, with their clients and their keys."""
    keys = [*ODD_KEYS, *"abcdefgh"]
    shares = [keys[::2], keys[1::2]]
    workers = [Worker(key="@key").learn(plane(600, share)) for share in shares]
    clients = [serve(worker) for worker in workers]
    for shard, worker in enumerate(workers):
        peers = {1 - shard: str(clients[1 - shard].base_url)}
        models = Directory({shard: worker.learner.publish()}, peers)
        worker.show(models=models, service=ServiceSettings(scale="keys"))
    return workers, clients, shares


def test_any_worker_leads_to_a_keys_owner(two_workers):
    _, clients, shares = two_workers
    for asked, client in enumerate(clients):
        for owner, share in enumerate(shares):
            for key in share:
                options = {"params": {"model": key}, "follow_redirects": True}
                weights = client.get("/weights", **options)
                answer = client.post("/predict", json=EVENT, **options)
                assert weights.json()["model"] == answer.json()["model"] == key
                assert answer.json()["prediction"] == pytest.approx(-3)
                assert len(weights.history) == len(answer.history) == (asked != owner)


def test_a_key_that_is_still_being_restored_is_not_called_unknown(two_workers):
    (worker, _), (client, _), (held, coming) = two_workers
    worker.show(phase="restoring", models=replace(worker.snapshot.models, peers={}))
    assert client.get("/weights", params={"model": held[0]}).status_code == 200
    assert client.get("/weights", params={"model": coming[0]}).status_code == 503
    assert client.post("/predict", params={"model": coming[0]}, json=EVENT).status_code == 503


def test_answers_match_the_openapi_document(serve):
    client = serve(
        Worker(id="id", interval=0.9, quantiles=0.5, emit_weights=True).learn(plane(200))
    )
    assert list(client.post("/predict", json=EVENT).json()["quantiles"]) == ["0.5"]
    api = client.get("/openapi.json").json()

    def check(value, content):
        jsonschema.validate(value, {**api, **content["content"]["application/json"]["schema"]})

    predict = api["paths"]["/predict"]["post"]
    for body in {**EVENT, "id": 7}, [{"x1": 1e6}, {}]:
        check(body, predict["requestBody"])
        check(client.post("/predict", json=body).json(), predict["responses"]["200"])
    with pytest.raises(jsonschema.ValidationError):
        check({"x1": []}, predict["requestBody"])
    check(client.post("/predict", json={}).json(), predict["responses"]["4XX"])
    for path in "/weights", "/models", "/healthz", "/readyz":
        check(client.get(path).json(), api["paths"][path]["get"]["responses"]["200"])


def test_the_worst_models_of_all_shards_come_first_with_their_figures(serve):
    shards = {0: Worker(key="k"), 1: Worker(key="k")}
    for shard, keys, broken in (0, ["a", "b"], 30), (1, ["c", "d"], 300):
        shards[shard].learn(noisy(plane(600, keys))).learn(plane(1, [f"new {shard}"]))
        shards[shard].learn(noisy(plane(12, keys[1:]), broken / 100))
    views = {shard: worker.learner.publish() for shard, worker in shards.items()}
    client = serve(shards[0].show(models=Directory(views)))
    page = client.get("/models?sort=error").json()
    assert (page["models"][:2], page["total"]) == (["d", "b"], 6)
    assert [each["ratio"] for each in page["errors"][4:]] == [None, None]
    document = client.get("/weights?model=d").json()
    assert page["errors"][0]["recent_error"] == document["recent_error"] > document["usual_error"]
    assert client.get("/models?sort=error&start=1&limit=1").json()["models"] == ["b"]
    assert client.get("/models?sort=error&search=B").json()["models"] == ["b"]


def test_an_explanation_adds_up_to_the_prediction_and_is_bounded(serve, monkeypatch):
    client = serve(Worker().learn(noisy(plane(300))))
    answer = client.post("/predict?explain=true", json=EVENT).json()
    parts = answer.pop("contributions")
    assert answer == client.post("/predict", json=EVENT).json()
    assert parts["columns"] == pytest.approx({"x1": 2, "x2": -6}, abs=0.2)
    assert sum(parts["signals"].values()) == pytest.approx(answer["correction"])
    fit = parts["intercept"] + sum(parts["columns"].values())
    assert fit + answer["correction"] == pytest.approx(answer["prediction"])
    monkeypatch.setattr("stream_gd.web.api._FIGURES_IN_AN_ANSWER", 4)
    assert client.post("/predict?explain=true", json=[EVENT] * 3).status_code == 413
