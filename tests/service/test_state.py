"""What the state topic costs, and restoring from it in whatever condition it is."""

import base64
import json
from pathlib import Path

import pytest

from stream_gd.broker.interface import Partition
from stream_gd.errors import LimitError, SettingError, StreamGdError
from stream_gd.learning.learner import Learner
from stream_gd.service.state import journal
from tests.service.make_fixtures import SENT_LATER
from tests.service.rig import INPUT, STATE, Rig, keep_commits_small, model_of
from tests.service.verifier import Stream, as_events, check_once
from tests.support.memory_broker import MemoryKafka, MemoryReader

STORED = Path(__file__).parent / "fixtures"
FIXTURES = sorted(STORED.glob("format-*.json"))
CHUNK = 4000


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(journal, "CHUNK_BYTES", CHUNK)


def feed(rig, stream, commits, events=20):
    for _ in range(commits):
        rig.send(stream.take(events))
        rig.drain()


def restart(rig, model=None):
    rig.stop_all()
    rig.start(model)
    rig.drain()


def fill_state_topic(rig, partitions, records):
    rig.kafka.create_topic(STATE.topic, partitions, {"cleanup.policy": "compact"})
    for partition, key, value in records:
        log = rig.kafka.logs[Partition(STATE.topic, partition)]
        log.append(key.encode(), base64.b64decode(value), 0, None)


def size(entries):
    """Without the heads, whose size does not depend on the events."""
    return sum(len(entry.value or b"") for entry in entries if entry.key != b"head")


def head_of(rig):
    return json.loads(rig.read(STATE.topic)[-1].value)


@pytest.mark.usefixtures("small_chunks")
def test_a_commit_costs_what_it_added_and_the_topic_follows_the_state():
    rig, stream = Rig(model_of(window=2000)), Stream(bad_share=0)
    rig.start()
    feed(rig, stream, 1, 2000)
    learner = Learner(rig.model)
    learner.process(as_events(stream.sent, rig.model))
    log, state, costs, kept = rig.kafka.logs[STATE], len(learner.save()), [], []
    for _ in range(500):
        end = log.end
        feed(rig, stream, 1)
        costs.append(size(log.committed(end)))
        log.compact(drop_tombstones=True)
        kept.append(size(log.entries))
    added = 20 * 4 * 8
    assert max(costs) < journal.CHUNKS_PER_COMMIT * CHUNK + 2 * added < state / 4
    assert sum(costs) / len(costs) < 3 * added
    assert max(kept) < 3.3 * state


def test_a_state_smaller_than_the_commit_is_written_alone():
    rig = Rig()
    rig.start()
    feed(rig, Stream(), 3, 1500)
    rig.kafka.logs[STATE].compact(drop_tombstones=True)
    assert [entry.key.split(b"/")[0] for entry in rig.read(STATE.topic)] == [b"snapshot", b"head"]


def test_a_journal_that_is_slow_to_replay_is_replaced_however_small(monkeypatch):
    rig, process = Rig(), Learner.process
    monkeypatch.setattr(
        Learner, "process", lambda *given: rig.kafka.advance(0.3) or process(*given)
    )
    rig.start()
    stream = Stream()
    for _ in range(12):
        feed(rig, stream, 1, 1)
        assert len(range(*head_of(rig)["extent"]["journal"])) <= 4


@pytest.mark.usefixtures("small_chunks")
def test_a_restore_reads_no_garbage(monkeypatch):
    rig = Rig(model_of(window=500, correction=False))  # whose state soon stops growing
    stream, read, poll = Stream(), [], MemoryReader.poll

    def counted(reader, *arguments):
        batches = poll(reader, *arguments)
        for each in batches:
            pairs = zip(each.keys, each.values, strict=True)
            read.extend(value for key, value in pairs if each.partition == STATE and key != b"head")
        return batches

    monkeypatch.setattr(MemoryReader, "poll", counted)
    rig.start()
    for _ in range(18):
        feed(rig, stream, 23)
        read.clear()
        live = size({entry.key: entry for entry in rig.read(STATE.topic)}.values())
        restart(rig)
        assert live <= sum(map(len, filter(None, read))) < 1.6 * live
    assert size(rig.read(STATE.topic)) > 5 * live
    rig.check(stream)


@pytest.mark.usefixtures("small_chunks")
def test_restarts_in_the_middle_of_a_snapshot_leave_nothing_behind():
    rig, stream, drafts = Rig(model_of(window=600)), Stream(), 0
    rig.start()
    while drafts < 3:
        feed(rig, stream, 1)
        extent = head_of(rig)["extent"]
        if extent["chunks_written"] > extent["snapshot"][1]:
            drafts += 1
            restart(rig)
    feed(rig, stream, 10)
    restart(rig)
    rig.check(stream)
    rig.kafka.logs[STATE].compact(drop_tombstones=True)
    extent = head_of(rig)["extent"]
    in_use = len(range(*extent["snapshot"])) + len(range(*extent["journal"]))
    assert len(rig.read(STATE.topic)) == in_use + 1


def test_committed_state_beyond_an_open_transaction_is_waited_for():
    rig, stream = Rig(), Stream()
    rig.start()
    feed(rig, stream, 2)
    zombie = rig.kafka.connect("zombie").transactional_producer("zombie", 10)
    zombie.begin()
    zombie.send(STATE.topic, [b"never committed"], [b"head"], partition=0)
    feed(rig, stream, 2)
    assert rig.kafka.logs[STATE].stable_end < rig.kafka.logs[STATE].end
    restart(rig)
    feed(rig, stream, 1)
    rig.check(stream)


@pytest.mark.parametrize(
    "change", [{"window": 10}, {"window": 50}, {"learning_rate": 0.01}, {"l2": 0.5}], ids=str
)
def test_other_windows_rates_and_penalties_keep_the_state(change):
    rig, stream, changed = Rig(), Stream(bad_share=0), model_of(**change)
    rig.start()
    feed(rig, stream, 2, 15)
    for _ in range(2):  # the second restore replays a journal with both settings in it
        restart(rig, changed)
        feed(rig, stream, 1, 5)
    learner = Learner(rig.model)
    learner.process(as_events(stream.sent[:30], rig.model))
    learner = learner.reconfigured(changed)
    learner.process(as_events(stream.sent[30:], changed))
    assert rig.documents()["default"] == learner.publish().document("default")
    assert rig.documents()["default"].samples_seen == 40


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        (b"head", b'{"format": 99}', "has format 99.*upgrade"),
        (b"head", b"\xff", "is unreadable.*stream-gd reset"),
        (b"head", None, "lacks its record head"),
        (b"snapshot/0", None, "lacks its record snapshot/0"),
        (b"snapshot/0", b"PK\3\4 and so on", "is unreadable"),
    ],
)
def test_state_that_cannot_be_read_is_never_taken_for_none(key, value, said):
    rig = Rig(model_of(correction=False))  # so small that the first commit is a snapshot
    rig.start()
    feed(rig, Stream(), 1, 1500)
    rig.kafka.logs[STATE].append(key, value, 0, None)
    with pytest.raises(StreamGdError, match=said):
        restart(rig)


@pytest.mark.parametrize(
    "extent", [{"snapshot": [0, 10**11]}, {"journal": [-(10**11), 0]}, {"chunks_written": 10**11}]
)
def test_a_head_with_impossible_numbers_is_refused_at_once(extent):
    rig = Rig()
    rig.start()
    feed(rig, Stream(), 1)
    head = head_of(rig)
    head["extent"] |= extent
    rig.kafka.logs[STATE].append(b"head", json.dumps(head).encode(), 0, None)
    with pytest.raises(StreamGdError, match="numbers are impossible"):
        restart(rig)


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_state_written_by_an_earlier_release_opens(path):
    stored = json.loads(path.read_text())
    partitions = stored["stream"]["partitions"]
    rig = Rig(model_of(**stored["model"]), partitions, scale=stored["scale"])
    fill_state_topic(rig, partitions, stored["records"])
    stream = Stream(**stored["stream"])
    rig.send(stream.take(stored["covered"] + SENT_LATER))
    rig.start()
    rig.drain()
    check_once(stream.sent[stored["covered"] :], rig.predictions, rig.dead_letters)
    found = {key: each.optimal.weights for key, each in rig.documents().items()}
    assert found == {key: pytest.approx(each) for key, each in stored["optimal"].items()}


def test_format_1_goes_on_to_the_predictions_that_its_release_made():
    """A snapshot, and a journal with a change of settings; keys, levels, lags and late labels."""
    stored = json.loads((STORED / "continued-from-format-1.json").read_text())
    rig = Rig(model_of(**stored["model"], outliers="keep", correction=False))
    fill_state_topic(rig, 1, stored["records"])
    rig.send_json([None] * stored["covered"] + stored["later"])
    rig.kafka.logs[INPUT].delete_before(stored["covered"])
    rig.start()
    rig.drain()
    for made, expected in zip(map(json.loads, rig.predictions), stored["predictions"], strict=True):
        for name, value in expected.items():
            close = pytest.approx(value, 1e-9, 1e-9) if isinstance(value, float) else value
            if name in ("lower", "upper"):  # they now follow the noise, but are there at once
                assert (made[name] is None) == (value is None)
            else:
                assert made[name] == close
    for key, document in rig.documents().items():
        weights = {"intercept": document.intercept, **document.weights}
        assert weights == pytest.approx(stored["weights"].pop(key), 1e-9, 1e-9)
    assert not stored["weights"]


def test_whatever_was_committed_under_a_memory_limit_restores_under_a_larger_one():
    def limited(size):
        return model_of(id="id", window="1d", time="t", max_memory=size)

    for limit in ("60KiB", "150KiB", "550KiB"):
        rig, stream = Rig(limited("4GiB")), Stream(label_delay=40)
        rig.start(limited(limit))
        with pytest.raises(LimitError, match="--max-memory"):
            feed(rig, stream, 200, 150)
        restart(rig)
        rig.check(stream)


@pytest.mark.parametrize("running", [True, False])
def test_settings_from_a_later_release_get_one_sentence(running):
    rig = Rig()
    rig.start()
    feed(rig, Stream(), 1, 2)
    for entry in rig.read(STATE.topic):
        if running or entry.key != b"head":  # else it came after this worker had joined
            value = entry.value.replace(b'"l2":', b'"l3":')
        else:
            value = entry.value
        rig.kafka.logs[STATE].append(entry.key, value, 0, None)
    with pytest.raises(StreamGdError, match=r"--l3 that this release does not know: upgrade"):
        restart(rig)


def test_a_restart_with_other_inputs_keeps_the_models_and_the_events_that_wait():
    def model(**inputs):
        return model_of(id="id", window=60, **inputs)

    rig, stream = Rig(model()), Stream(label_delay=5, bad_share=0)
    rig.start()
    feed(rig, stream, 1, 200)
    warm = len(rig.predictions)
    for inputs in (
        {"features": "x2,x1,square", "derive": "square=x1*x1"},
        {"features": "x1,x2,product", "derive": "product=x1*x2", "categorical": "kind"},
        {"features": "x2", "lags": 2, "groups": "kind"},
    ):
        for _ in range(2):  # the second restore replays the change
            restart(rig, model(**inputs))
            feed(rig, stream, 1, 6)
    check_once(stream.sent, rig.predictions, rig.dead_letters)
    assert None not in [json.loads(each)["prediction"] for each in rig.predictions[warm:]]
    labels = sum("y" in each.event for each in stream.sent)
    assert rig.documents()["default"].samples_seen == labels


@pytest.mark.parametrize(
    ("model", "remedy"),
    [
        ({"window": "1d"}, {"window": "5m"}),
        ({"key": "id"}, {"max_keys": 3}),
        ({"id": "id", "target": "absent"}, {"max_pending": 50}),
    ],
    ids=["window", "max-keys", "max-pending"],
)
def test_lowering_what_the_memory_error_names_lets_the_service_go_on(model, remedy):
    settings = {"time": "t", "max_memory": "400KiB", **model}
    rig, stream = Rig(model_of(**settings)), Stream()
    rig.start()
    with pytest.raises(LimitError, match="--" + next(iter(remedy)).replace("_", "-")):
        feed(rig, stream, 500, 20 if "key" in model else 200)
    restart(rig, model_of(**settings | remedy))
    feed(rig, stream, 3, 200)
    check_once(stream.sent, rig.predictions, rig.dead_letters)


@pytest.mark.parametrize(
    ("model", "change", "flag"),
    [({"window": "all"}, {"window": 50}, "--window"), ({"id": "id"}, {"id": None}, "--id")],
)
def test_a_change_that_would_lose_state_is_refused_and_can_be_put_back(model, change, flag):
    rig, stream = Rig(model_of(**model)), Stream(label_delay=3 * ("id" in model))
    rig.start()
    feed(rig, stream, 1, 50)
    with pytest.raises(SettingError, match=f"{flag} differs.*put it back"):
        restart(rig, model_of(**model | change))
    restart(rig)
    feed(rig, stream, 1)
    rig.check(stream)


def test_a_snapshot_slower_than_a_transaction_aborts_nothing_in_a_backlog(monkeypatch):
    rig, stream, save, saves = (
        Rig(model_of(correction=False), kafka=MemoryKafka(session_timeout=60)),
        Stream(),
        Learner.save,
        [],
    )

    def slowly(learner):
        saves.append(rig.kafka.advance(12))
        return save(learner)

    monkeypatch.setattr(Learner, "save", slowly)
    monkeypatch.setattr(journal, "_SAVED_BYTES_PER_SECOND", 1000)
    keep_commits_small(monkeypatch, 10_000)
    rig.send(stream.take(3000))
    worker = rig.start()
    rig.drain()
    assert len(saves) > 1
    assert worker.status().totals.aborts == 0
    monkeypatch.undo()
    rig.check(stream)
