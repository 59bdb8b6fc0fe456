"""A service that catches up ends with the model that it would have had live."""

import random
from contextlib import closing

import pytest

from stream_gd.broker.interface import Partition
from stream_gd.config.messages import MessageSettings
from stream_gd.config.service import ServiceSettings
from stream_gd.service.job import Job
from stream_gd.service.worker import Worker
from tests.broker.stage import until
from tests.service.rig import INPUT, Rig, keep_commits_small, model_of
from tests.service.test_intake import LABELS, as_arrow, as_json, outcomes
from tests.service.verifier import by_place
from tests.support.memory_broker import EPOCH_MS, MemoryReader

START = 1_600_000_000
PASSING_N = MessageSettings(pass_fields="n")
MANY = (as_json, as_json, as_arrow)


def turning(count, seconds=1):
    """Events whose slope goes from 1 to 5 for the last quarter."""
    draw = random.Random(0)
    for n in range(count):
        x1, x2 = draw.gauss(0, 1), draw.gauss(0, 1)
        y = (5 if 4 * n >= 3 * count else 1) * x1 + draw.gauss(0, 0.1)
        yield {"n": n, "t": START + seconds * n, "x1": x1, "x2": x2, "kind": "ab"[n % 2], "y": y}


def caught_up(rig):
    rig.start(messages=PASSING_N)
    rig.drain()
    return rig


def predicted(rig):
    return sorted((each["n"], each["prediction"]) for _, each in by_place(rig.predictions))


def spread(rig, messages, stamp=lambda n: EPOCH_MS + n):
    """Unevenly, and with one partition left idle."""
    draw, logs = random.Random(1), rig.kafka.partitions("samples")
    for n, value in enumerate(messages):
        (number,) = draw.choices(range(len(logs)), [9, 5, 0, 3, 1, 1][: len(logs)])
        rig.kafka.logs[logs[number]].append(None, value, stamp(n), None)
    return rig


@pytest.mark.parametrize(
    "settings",
    [
        {"window": 1000},
        {"window": 1000, "time": "t"},
        {"window": "auto"},
        {"window": "all", "lags": 2, "categorical": "kind"},
        {"window": "all", "half_life": 100, "key": "kind"},
        {"window": "300s", "time": "t", "interval": 0.9},
    ],
    ids=str,
)
def test_six_partitions_give_the_predictions_and_the_model_of_one(settings):
    messages = list(map(as_json, turning(4000)))
    messages[100::500] = [b"junk"] * 8
    # With --time, Kafka's timestamps are made to mislead.
    stamp = (lambda n: EPOCH_MS - n) if "time" in settings else (lambda n: EPOCH_MS + n)
    one, six = (caught_up(spread(Rig(model_of(**settings), n), messages, stamp)) for n in (1, 6))
    assert predicted(six) == predicted(one)
    assert six.documents() == one.documents()
    assert len(six.dead_letters) == 8
    if settings["window"] == 1000:
        assert six.documents()["default"].weights["x1"] == pytest.approx(5, abs=0.02)


@pytest.mark.parametrize("time", [None, "t"])
def test_messages_of_many_events_are_merged_whole_across_restarts(time, monkeypatch):
    keep_commits_small(monkeypatch, 2**13)
    events, draw, messages = list(turning(3000)), random.Random(2), []
    while events:
        some = [events.pop(0) for _ in range(min(len(events), draw.randint(1, 20)))]
        messages.append(as_json(some[0]) if len(some) < 2 else draw.choice(MANY)(some))
    messages = [each for message in messages for each in (message, b"[]")[: draw.choice([1, 1, 2])]]
    one, six = (spread(Rig(model_of(window=500, time=time), n), messages) for n in (1, 6))
    for _ in range(5):
        worker = six.start()
        six.until(lambda worker=worker: worker.status().totals.commits == 3)
        six.kill(worker)
    assert caught_up(six).documents() == caught_up(one).documents()
    assert len(six.predictions) == len(one.predictions)


def test_partitions_with_no_order_between_them_are_read_evenly():
    rig = spread(Rig(model_of(window=500), 6), map(as_json, turning(6000)), lambda _: EPOCH_MS)
    assert caught_up(rig).documents()["default"].weights["x1"] == pytest.approx(5, abs=0.02)


@pytest.mark.parametrize("wrong", [START + 10**8, 0, None])
def test_some_wrong_times_in_a_row_do_not_move_their_partition(wrong):
    rig = Rig(model_of(window=500, time="t"), 3)
    for event in turning(3000):
        if event["n"] % 3 == 0 and event["n"] % 192 < 30 and event["n"] < 1500:
            event["t"] = wrong
        rig.send_json([event], Partition("samples", event["n"] % 3))
    assert caught_up(rig).documents()["default"].weights["x1"] == pytest.approx(5, abs=0.02)


def test_labels_meet_their_events_as_they_did_live():
    model, rigs = model_of(id="n", window=200), []
    for label_topic in (None, "labels"):
        rig, events = Rig(model, 3 if label_topic else 1, label_topic=label_topic), [*turning(1500)]
        for n, event in enumerate(events):
            due = [("samples", event | {"y": None})]
            due += [(label_topic, {"n": n - 40, "y": events[n - 40]["y"]})] * (n >= 40)
            for turn, (topic, message) in enumerate(due):
                partition = Partition(topic, n % 3) if label_topic else INPUT
                rig.send_json([message], partition, timestamp=EPOCH_MS + 2 * n + turn)
        rigs.append(caught_up(rig))
    assert predicted(rigs[1]) == predicted(rigs[0])
    assert rigs[1].documents() == rigs[0].documents()


def test_a_partition_that_gives_nothing_is_waited_for_and_then_named(monkeypatch):
    rig, silent, poll = Rig(partitions=2), Partition("samples", 1), MemoryReader.poll

    def without_it(reader, *arguments):
        position = reader._positions.pop(silent, None)
        batches = poll(reader, *arguments)
        reader._positions |= {} if position is None else {silent: position}
        return batches

    monkeypatch.setattr(MemoryReader, "poll", without_it)
    for partition in (INPUT, silent):
        rig.send_json(turning(50), partition)
    worker = rig.start()
    rig.run(12)
    assert not rig.predictions
    rig.run(12)
    assert len(rig.predictions) == 50
    assert "no records of samples[1]" in worker.status().diagnosis


@pytest.mark.parametrize("running", [False, True])
def test_a_backlog_on_real_kafka(broker, unique, running):
    names = {"name": unique(), "input_topic": unique(), "output_topic": unique()}
    broker.create_topic(names["input_topic"], 7, {"retention.ms": "-1"})  # the stamps are old
    job = Job(broker, ServiceSettings(**names), model_of(window=1000), MessageSettings())
    with closing(Worker(job)) as worker, closing(broker.producer()) as producer:
        if running:
            until(lambda: [worker.step()] and worker.status().lag == 0)
        events = list(turning(12_000))
        for number in range(6):
            values = list(map(as_json, events[number::6]))
            stamps = range(EPOCH_MS + number, EPOCH_MS + len(events), 6)
            producer.send(names["input_topic"], values, partition=number, timestamps=list(stamps))
        producer.flush()
        until(lambda: [worker.step()] and outcomes(worker).total() == len(events))
        until(lambda: [worker.step()] and worker.status().models.document("default").converged)
        document = worker.status().models.document("default")
    assert document.weights["x1"] == pytest.approx(5, abs=0.02)


def bulk_loaded(way, count=2000, seconds=600, **settings):
    """Weeks of events, and labels that have only the id and the target."""
    two = way != "one topic"
    model = model_of(id="n", time="t", window=400, **settings)
    rig = Rig(model, 3 if way == "partitions" else 1, label_topic="labels" if two else None)
    events = list(turning(count, seconds))
    labels = [{"n": event["n"], "y": event.pop("y")} for event in events]
    if way == "shuffled":
        random.Random(0).shuffle(labels)
    first, pace = {"labels first": (-count, 1), "side by side": (0, 0.5)}.get(way, (count, 1))
    width = len(rig.kafka.partitions("samples"))
    for n, event in enumerate(events):
        rig.send_json([event], Partition("samples", n % width), timestamp=EPOCH_MS + n)
    for n, label in enumerate(labels):
        partition = Partition(LABELS.topic, n % 7 % width) if two else INPUT
        rig.send_json([label], partition, timestamp=EPOCH_MS + first + int(pace * n))
    return rig


@pytest.mark.parametrize(
    "way", ["two topics", "partitions", "shuffled", "labels first", "side by side", "one topic"]
)
@pytest.mark.parametrize("kills", [0, 3])
def test_no_label_of_a_bulk_load_is_lost(way, kills, monkeypatch):
    keep_commits_small(monkeypatch, 2**14)
    rig = bulk_loaded(way)
    for _ in range(kills):
        worker = rig.start(messages=PASSING_N)
        rig.until(lambda worker=worker: worker.status().totals.commits == 3)
        rig.kill(worker)
    (worker,) = caught_up(rig).workers.values()
    rig.run(2)
    document = rig.documents()["default"]
    assert document.samples_seen == len(rig.predictions) == 2000
    assert document.weights["x1"] == pytest.approx(5, abs=0.05)
    assert "order in which they came is unknown" in worker.status().diagnosis
    if way != "one topic":
        assert sum(prediction is None for _, prediction in predicted(rig)) < 200


def test_labels_of_a_bulk_load_go_no_further_ahead_than_they_may_wait(monkeypatch):
    keep_commits_small(monkeypatch, 2**14)
    rig = caught_up(bulk_loaded("two topics", max_pending=500))
    assert rig.documents()["default"].samples_seen == 2000


def test_the_timeout_holds_again_once_a_bulk_load_is_read():
    rig = caught_up(bulk_loaded("two topics", count=500))
    (worker,) = rig.workers.values()
    for hour in range(100, 200):
        event = {"n": f"live {hour}", "t": START + 3600 * hour, "x1": 1, "x2": 1}
        rig.send_json([event], timestamp=EPOCH_MS + 1000 + hour)
        rig.drain()
    rig.send_json([{"n": "live 100", "y": 5}], LABELS)
    rig.drain()
    rig.run(2)
    assert outcomes(worker)["label_too_late"] == 1
    assert "unknown" not in (worker.status().diagnosis or "")


def test_history_with_its_labels_in_place_keeps_to_the_timeout():
    rig, events = Rig(model_of(id="n", time="t")), list(turning(1000, 3600))
    labels = [{"n": event["n"], "y": event.pop("y")} for event in events]
    for n, event in enumerate(events):
        rig.send_json([event, *labels[max(1, n - 5) : max(1, n - 4)]])
    rig.send_json(labels[:1])
    (worker,) = caught_up(rig).workers.values()
    rig.run(2)
    assert outcomes(worker)["label_too_late"] == 1
    assert worker.status().diagnosis is None
