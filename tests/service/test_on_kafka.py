"""The real command, on real Kafka."""

import csv
import json
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from stream_gd.cli.main import main
from tests.service.processes import Service
from tests.service.soak import QUICK, Ordeal, flags_of
from tests.service.verifier import Stream, check_once, least_squares
from tests.support.programs import eventually

BIKES = Path(__file__).parents[3] / "shared" / "data" / "bike-hourly.csv"


@pytest.fixture
def closed_after():
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


def gauges(worker, name):
    families = text_string_to_metric_families(worker.get("/metrics").text)
    return [sample for family in families for sample in family.samples if sample.name == name]


@pytest.mark.parametrize("data", ["bikes", "diabetes"])
def test_a_data_set_through_kafka_gives_what_replay_gives(
    bootstrap, data, closed_after, tmp_path, capsys
):
    if data == "bikes":
        if not BIKES.exists():
            pytest.skip(f"there is no {BIKES}")
        path, client = BIKES, "confluent"
        model = ["--target", "cnt", "--features", "temp,hum,windspeed,hr", "--lags", "2"]
    else:
        path, client = tmp_path / "diabetes.csv", "kafka-python"
        datasets = pytest.importorskip("sklearn.datasets")
        datasets.load_diabetes(as_frame=True, scaled=False).frame.to_csv(path, index=False)
        model = ["--target", "target", "--features", "age,bmi,bp,s5", "--window", "200"]
    service = closed_after(Service(bootstrap, tmp_path, [*model, "--client", client]))
    worker = service.start()
    main(["feed", str(path), "--bootstrap", bootstrap, "--input-topic", service.input])
    capsys.readouterr()
    out = tmp_path / "predictions.csv"
    main(["replay", str(path), *model, "--no-baseline", "--json", "--predictions", str(out)])
    replayed = json.loads(capsys.readouterr().out)

    service.wait_for(replayed["rows"])
    with out.open() as rows:
        expected = [float(p) if (p := row["prediction"]) else None for row in csv.DictReader(rows)]
    assert [json.loads(each)["prediction"] for each in service.predictions()] == expected
    document = replayed["models"]["default"]
    worker.until(lambda: worker.get("/weights").json().items() >= document.items())
    exported = {each.labels["feature"]: each.value for each in gauges(worker, "stream_gd_weight")}
    assert exported == document["weights"]
    worker.until(lambda: 'learner="river"' in worker.get("/metrics").text)
    worker.terminate()


def test_kills_a_freeze_a_restart_of_kafka_and_a_second_worker_change_nothing(
    private_kafka, client, closed_after, tmp_path
):
    kafka = private_kafka()
    ordeal = closed_after(Ordeal(kafka.bootstrap, tmp_path, client))
    ordeal.add(), ordeal.add()
    with ordeal.flowing(300):
        for _ in range(2):
            ordeal.kill()
            ordeal.add()
        ordeal.freeze()
        kafka.kill()
        eventually(lambda: all(each.get("/readyz").status_code == 503 for each in ordeal.workers))
        assert all(each.get("/healthz").status_code == 200 for each in ordeal.workers)
        kafka.start()
        ordeal.leave()
    assert ordeal.verify() > 500


def test_a_standby_takes_over_all_three_partitions(bootstrap, closed_after, tmp_path):
    flags = [*flags_of({"window": "all"}), *QUICK]
    service, stream = closed_after(Service(bootstrap, tmp_path, flags, 3)), Stream(partitions=3)
    workers = [service.start(), service.start()]
    service.send(stream.take(3000))
    service.wait_for(3000)
    eventually(lambda: sorted(each.phase() for each in workers) == ["active", "standby"])
    first, second = sorted(workers, key=lambda each: each.phase())
    assert [second.get(path).status_code for path in ("/readyz", "/weights")] == [200, 503]

    service.send(stream.take(3000))
    first.kill()
    service.send(stream.take(3000))
    service.wait_for(9000)
    check_once(stream.sent, service.predictions(), service.dead_letters())
    assert_fits(second, stream)


def test_models_by_key_survive_three_workers_and_back_with_kills(
    bootstrap, client, closed_after, tmp_path
):
    ordeal = closed_after(Ordeal(bootstrap, tmp_path, client, "keys"))
    ordeal.add()
    with ordeal.flowing(300):
        ordeal.busy_worker()
        for worker in [ordeal.add(), ordeal.add()]:
            worker.reaches("active")

        def owners():
            ask = ordeal.workers[0].get
            answers = [ask(f"/weights?model=k{key}", follow_redirects=True) for key in range(6)]
            return {answer.url.port for answer in answers if answer.status_code == 200}

        eventually(lambda: len(owners()) == 3)
        ordeal.kill()
        ordeal.leave()
    assert ordeal.verify() > 100


def test_pooled_workers_reach_the_same_exact_fit(bootstrap, closed_after, tmp_path):
    flags = [*flags_of({"window": "1d", "time": "t"}), *QUICK, "--scale", "pooled"]
    service, stream = closed_after(Service(bootstrap, tmp_path, flags, 3)), Stream(partitions=2)
    workers = [service.start(), service.start()]
    for worker in workers:
        worker.reaches("active")
    service.send(stream.take(5000))
    service.wait_for(5000)
    check_once(stream.sent, service.predictions(), service.dead_letters())
    for worker in workers:
        assert_fits(worker, stream)
        assert gauges(worker, "stream_gd_staleness_seconds")


def assert_fits(worker, stream):
    rows = sum(bool(each.event) for each in stream.sent)
    worker.until(lambda: worker.get("/weights").json().get("window_samples") == rows)
    optimal = worker.get("/weights").json()["optimal"]
    found = [optimal["intercept"], *optimal["weights"].values()]
    np.testing.assert_allclose(found, least_squares(stream.sent), rtol=1e-9)


def test_another_target_is_refused_until_a_reset(bootstrap, closed_after, tmp_path):
    flags = ["--features", "x1", "--client", "kafka-python", *QUICK]
    service, stream = closed_after(Service(bootstrap, tmp_path, flags)), Stream()
    worker = service.start("--target", "y")
    service.send(stream.take(100))
    service.wait_for(100)

    def reset(answer):
        command = [sys.executable, "-m", "stream_gd", "reset", "--bootstrap", bootstrap]
        command += ["--name", service.name, "--client", "kafka-python"]
        command += ["--to", "60", "--skip", "70..79"]
        return subprocess.run(command, input=answer, capture_output=True, text=True)

    assert "stop them first" in reset("y\n").stderr
    worker.terminate()
    assert "nothing was changed" in reset("").stderr
    refused = service.start("--target", "x2")
    assert refused.popen.wait(120) == 2
    assert "--target differs" in refused.log

    assert "Offsets 60 to 99 will be learned again, and not answered" in reset("y\n").stdout
    worker = service.start("--target", "x2")
    service.send(stream.take(10))
    service.wait_for(110)
    learned = sum(bool(each.event) for each in stream.sent[60:70] + stream.sent[80:])
    worker.until(lambda: worker.get("/weights").json().get("samples_seen") == learned)
    check_once(stream.sent, service.predictions(), service.dead_letters())
