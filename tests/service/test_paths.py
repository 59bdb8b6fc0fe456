import json

from stream_gd.broker.interface import Partition
from stream_gd.config import model as model_settings
from tests.service.rig import Rig, keep_commits_small, model_of
from tests.support.messages import DAY, PATHS, Pipeline, announced, sales


def published(rig):
    return [(each["model"], each["path"]) for each in map(json.loads, rig.predictions)]


def test_paths_come_exactly_once_through_crashes_and_in_small_commits(monkeypatch):
    monkeypatch.setattr(model_settings, "PATH_NUMBERS_AT_ONCE", 100)
    keep_commits_small(monkeypatch, 2000)
    rig, rows = Rig(model_of(**PATHS)), announced(sales(30))
    rig.send_json(rows)
    for count in (5, 30):
        worker = rig.start()
        rig.until(lambda count=count: len(rig.predictions) >= count)
        assert len(rig.predictions) < count + 10
        rig.kill(worker)
    worker = rig.start()
    rig.drain()
    expected = Pipeline(**PATHS, window=rig.model.window).send(*rows).answers
    assert published(rig) == [(each["model"], each["path"]) for each in expected]
    assert [each["step"] for each in worker.status().steps.by_step()] == [1, 2, 3]


def test_plans_for_next_year_do_not_hold_their_partition_back():
    rig, rows = Rig(model_of(**PATHS), partitions=2), sales(20)
    plans = [{"t": (400 + day) * DAY, "shop": "a", "promo": 1} for day in range(40)]
    rig.send_json(rows[:4:2] + plans + rows[4::2], Partition("samples", 0))
    rig.send_json(rows[1::2], Partition("samples", 1))
    worker, times = rig.start(), []
    process = worker._learners.process

    def watched(shard, events, bulk):
        times.extend(events.times[events.labels > 0])
        return process(shard, events, bulk)

    worker._learners.process = watched
    rig.drain()
    assert times == [row["t"] for row in rows]


def test_a_misspelt_planned_field_is_named():
    rig = Rig(model_of(**PATHS | {"planned": "promoo"}))
    rig.send_json(sales(60))
    worker = rig.start()
    rig.drain()
    rig.run(2)
    assert "Should 'promoo' be 'promo'?" in worker.status().diagnosis


def test_plans_go_with_late_labels_from_their_own_topic():
    rig = Rig(model_of(**PATHS | {"id": "id", "features": "x"}), label_topic="labels")
    rows = [row | {"id": at, "x": at % 3} for at, row in enumerate(sales(20))]
    rig.send_json({name: row[name] for name in ("t", "shop", "promo")} for row in rows)
    rig.send_json(row | {"y": None} for row in rows)
    rig.send_json(rows, Partition("labels", 0))
    worker = rig.start()
    rig.drain()
    assert (len(rig.predictions), rig.dead_letters) == (40, [])
    assert not any(step.get("unplanned") for step in published(rig)[20][1])
    assert worker.status().steps.by_step()[0]["scored"] == 36
