"""Several workers on the in-memory broker."""

import numpy as np
import pytest

from stream_gd.broker.interface import Partition
from stream_gd.errors import SettingError, StreamGdError
from stream_gd.learning.learner import Learner
from stream_gd.service.state.pool import Pool
from tests.service.rig import INPUT, STATE, Rig, keep_commits_small, model_of
from tests.service.verifier import Stream, check_once, least_squares

EVENT = {"x1": 1, "x2": 2, "y": 3}


def by_key(partitions=3, model=None, **service):
    return Rig(model_of(key="@key", **model or {}), partitions, scale="keys", **service)


def pooled(workers, **model):
    rig = Rig(model_of(window="10m", time="t", **model), 3, scale="pooled")
    started = [rig.start() for _ in range(workers)]
    rig.run(2)
    return rig, started


def test_models_move_with_their_partitions_from_one_worker_to_three_and_back():
    rig, stream = by_key(), Stream(partitions=3)
    first = rig.start()

    def after(change):
        rig.send(stream.take(100))
        change()
        rig.send(stream.take(100))
        rig.run(3)
        rig.drain()
        return sorted(worker.status().partitions for worker in rig.workers.values())

    assert after(lambda: None) == [3]
    assert after(rig.start) == [1, 2]
    assert after(rig.start) == [1, 1, 1]
    assert after(lambda: rig.kill(first)) == [1, 2]
    assert after(lambda: rig.stop(rig.workers["w1"])) == [3]
    rig.check(stream)


def test_any_worker_leads_to_a_keys_owner():
    rig, keys = by_key(), [f"store-{number}" for number in range(100)]
    for key in map(str.encode, keys):
        rig.send_json([EVENT], Partition("samples", sum(key) % 3), key)
    for _ in range(4):  # one more than there are partitions
        rig.start()
    rig.run(5)

    def follow(name, key):
        asked, hops = set(), 0
        while owner := (models := rig.workers[name].status().models).owner(key, asked):
            name, hops = owner.removeprefix("http://"), hops + 1
            asked |= models.views.keys()
            assert hops <= 3
        return models.document(key)

    for name in rig.workers:
        assert [follow(name, key).model for key in keys] == keys
        assert follow(name, "unknown") is None


def test_keys_are_paged_across_shards():
    rig = by_key()
    rig.send(Stream(partitions=3).take(100))
    worker = rig.start()
    rig.drain()
    models = worker.status().models
    assert sorted(models.keys()) == [f"k{number}" for number in range(6)]
    assert [key for start in (0, 3) for key in models.keys(start, 3)] == models.keys()
    assert models.sizes.models == len(models) == 6


@pytest.mark.parametrize("restarted", [False, True])
def test_a_key_in_two_partitions_is_reported(restarted, caplog):
    rig = by_key()
    rig.send_json([EVENT] * 3, INPUT, b"a")
    worker = rig.start()
    rig.drain()
    if restarted:
        rig.stop(worker)
        worker = rig.start()
    rig.send_json([EVENT] * 3, Partition("samples", 2), b"a")
    rig.drain()
    assert worker.status().totals.split_keys == 1
    assert "The key 'a' arrives in partitions 0 and 2" in caplog.text


def test_costly_copies_for_http_wait_in_a_backlog_and_nothing_is_missed(monkeypatch):
    rig, publish, copies = by_key(), Learner.publish, []

    def slowly(learner):
        copies.append(rig.kafka.advance(0.1))
        return publish(learner)

    monkeypatch.setattr(Learner, "publish", slowly)
    keep_commits_small(monkeypatch, 1000)
    worker = rig.start()
    rig.run(1)
    for number in (0, 2):
        for key in (b"k%d" % number, b"split", b"k%d" % number):
            rig.send_json([EVENT] * 300, Partition("samples", number), key)
    copies.clear()
    rig.drain()
    rig.run(0.5)
    totals, documents = worker.status().totals, rig.documents()
    assert len(copies) < totals.commits / 3
    assert [documents[key].samples_seen for key in ("k0", "k2")] == [600, 600]
    assert totals.split_keys == 1


def test_a_pooled_worker_takes_in_the_others_sums_at_every_commit_of_a_backlog(monkeypatch):
    rig, publish, merges = Rig(model_of(window="10m"), 1, scale="pooled"), Pool.publish, []

    def slowly(pool):
        merges.append(rig.kafka.advance(0.1))
        return publish(pool)

    monkeypatch.setattr(Pool, "publish", slowly)
    keep_commits_small(monkeypatch, 10_000)
    rig.send_json([EVENT] * 1000)
    worker = rig.start()
    rig.drain()
    assert len(merges) >= worker.status().totals.commits > 10


def test_however_costly_the_copy_for_http_is_it_waits_only_two_seconds(monkeypatch):
    rig, times = by_key(1), {"publish": [], "process": []}
    rig.start()
    rig.run(1)

    def slow_down(name, method):
        def slowly(*given):
            times[name].append(rig.kafka.now)
            rig.kafka.advance(0.5)
            return method(*given)

        monkeypatch.setattr(Learner, name, slowly)

    for name in times:
        slow_down(name, getattr(Learner, name))
    rig.send_json([EVENT] * 200, INPUT, b"a")
    rig.drain()
    assert len(times["process"]) > 20
    assert 2 < np.diff(times["publish"]).max() < 4


def test_labels_are_joined_partition_by_partition():
    rig = by_key(model={"id": "id"}, label_topic="labels")
    for number in range(3):
        rig.start()
        key = b"k%d" % number
        rig.send_json([{"id": 1, "x1": 1, "x2": 2}], Partition("samples", number), key)
        rig.send_json([{"id": 1, "y": 3}], Partition("labels", number), key)
    rig.drain()
    seen = {key: document.samples_seen for key, document in rig.documents().items()}
    assert seen == {"k0": 1, "k1": 1, "k2": 1}


def test_a_label_topic_with_other_partitions_is_refused():
    rig = by_key(model={"id": "id"}, label_topic="labels")
    rig.kafka.create_topic("labels", 4)
    rig.start()
    with pytest.raises(
        SettingError, match="--label-topic has 4 partitions and --input-topic has 3"
    ):
        rig.run(5)


def test_more_partitions_stop_a_service_that_scales_by_key_and_keep_it_from_starting():
    rig = by_key()
    worker = rig.start()
    rig.drain()
    rig.kafka.create_topic("samples", 4)
    for _ in range(2):
        with pytest.raises(StreamGdError, match=r"has 4 partitions and the state has 3.*reset"):
            rig.run(5)
        rig.stop(worker)
        worker = rig.start()


@pytest.mark.parametrize("rate", ["auto", 0.02])
def test_every_pooled_worker_reaches_the_fit_of_all_rows_in_the_window(rate):
    (rig, workers), stream = pooled(3, learning_rate=rate, iterations=500), Stream(partitions=3)
    for turn in range(10):
        rig.send(stream.take(150))
        rig.run(0.5)
        if turn == 4:
            rig.kill(workers.pop())
    rig.drain()
    rig.run(5)
    check_once(stream.sent, rig.predictions, rig.dead_letters)
    events = [each for each in stream.sent if each.event]
    newest = events[-1].event["t"] // 10
    expected = least_squares([each for each in events if each.event["t"] // 10 > newest - 60])
    for worker in workers:
        document = worker.status().models.document("default")
        for fit, tolerance in ((document.optimal, 1e-9), (document, 1e-6)):
            np.testing.assert_allclose([fit.intercept, *fit.weights.values()], expected, tolerance)


def test_a_pooled_worker_with_idle_partitions_still_has_the_model_and_knows_its_staleness():
    rig, workers = pooled(3)
    rig.send(Stream(bad_share=0).take(100))
    rig.run(2)
    for shown in (worker.status() for worker in workers):
        assert shown.models.document("default").window_samples == 100
        assert shown.staleness < 1

    stalled = rig.kafka.connect("stalled").transactional_producer("stalled", 60)
    stalled.begin()
    stalled.send(STATE.topic, [b""], [b"head"], partition=0)
    rig.run(10)
    assert sorted(worker.status().staleness > 9 for worker in workers) == [False, True, True]


def test_pooled_traffic_does_not_grow_with_the_event_rate():
    written = []
    for rate in (10, 1000):
        rig, _ = pooled(2)
        for _ in range(5):
            rig.send_json([EVENT | {"t": 1_700_000_000}] * rate)
            rig.drain()
        written.append(sum(len(entry.value) for entry in rig.read(STATE.topic)))
    assert written[1] < 1.02 * written[0]


def test_pooled_sums_cannot_move_to_another_window():
    rig, _ = pooled(1)
    rig.start(model_of(window="1h", time="t"))
    with pytest.raises(SettingError, match=r"--window differs .*\(10m\)"):
        rig.run(5)
