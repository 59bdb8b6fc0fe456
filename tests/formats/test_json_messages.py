import json
import math
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.messages import Pipeline, as_bytes, event

STREAM = [event(i) for i in range(60)]


def test_a_prediction_says_where_its_event_was():
    run = Pipeline().send(*STREAM, {"x1": 1, "x2": 1, "other": [1]}, keys=[b"k"] * 61)
    first, last = run.answers[0], run.answers[-1]
    common = {"made_by": "stream-gd", "partition": 2, "model": "default"}
    assert first == common | {
        "correction": None,
        "offset": 0,
        "status": "warming_up",
        "prediction": None,
        "label": STREAM[0]["y"],
    }
    assert last == common | {
        "correction": pytest.approx(0, abs=1e-6),
        "offset": 60,
        "status": "ready",
        "prediction": pytest.approx(0, abs=1e-6),
        "label": None,
    }
    assert {message.key for message in run.predictions} == {b"k"}


def test_optional_fields_appear_when_asked_for_or_true():
    run = Pipeline(id="id", interval=0.5, emit_weights=True)
    run.send(*(row | {"id": i} for i, row in enumerate(STREAM)))
    run.send({"id": "a", "x1": 1}, {"id": 1.5, "x1": 20, "x2": 0})
    plain, imputed, far = run.answers[-3:]
    assert [answer["id"] for answer in (plain, imputed, far)] == [59, "a", 1.5]
    assert not plain.keys() & {"imputed", "extrapolated"}
    assert (imputed["imputed"], far["extrapolated"]) == (True, True)
    assert far["lower"] <= far["upper"]
    assert far["prediction"] == pytest.approx(far["intercept"] + 20 * far["weights"]["x1"])


def test_missing_values_are_predicted_and_zeros_and_text_are_learned():
    rows = [dict(row) for row in STREAM]
    rows[20]["y"] = None
    del rows[21]["x2"]
    rows[22]["x1"] = "n/a"
    rows[23]["y"] = 0
    rows[24]["x1"] = "1.5"
    run = Pipeline().send(*rows)
    assert (run.learned, len(run.answers), run.causes) == (57, 60, {})
    assert [answer["offset"] for answer in run.answers if "imputed" in answer] == [21, 22]


@pytest.mark.parametrize(
    ("value", "cause", "reason"),
    [
        (None, "tombstone", "no value"),
        (b"", "empty", "empty"),
        (b"\xff\xfe", "malformed", "not valid JSON"),
        (b'{"x1": 1, "x2"', "malformed", "not valid JSON"),
        (b'{"x1": 1}{"x1": 2}', "malformed", "Extra data"),
        (b'[{"x1": 1}, {"x1"', "malformed", "array"),
        (b'{"x1": "\\ud800"}', "malformed", "surrogate"),
        (b"42", "not_an_event", "not an object"),
        (b"null", "not_an_event", "not an object"),
        (b'{"x1": "abc", "x2": 1, "y": 1}', "wrong_type", "'x1' is 'abc'"),
        (b'{"x1": 1e999, "x2": 1, "y": 1}', "out_of_range", "'x1'"),
        (b'{"x1": 1e80, "x2": 1, "y": 1}', "out_of_range", "'x1'"),
        (b'{"x1": 1, "x2": 1, "y": -Infinity}', "out_of_range", "'y'"),
        (b'{"x1": 1' + b"0" * 400 + b"}", "out_of_range", "'x1'"),
        (b'{"X1": 1, "y": 1}', "no_features", "'x1'"),
        (b"\0\0\0\0\x07avro", "needs_registry", "--schema-registry"),
        (b'{"x1": 1, "pad": "' + b"p" * 50_000 + b'"}', "too_large", "--max-input-size"),
        (b'{"x1": 1, "a":' + b"[" * 200 + b"]" * 200 + b"}", "too_deep", "200 levels"),
        (b'{"a":' * 5000, "too_deep", "200 levels"),
        (b"[" * 5000, "too_deep", "200 levels"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_message_is_a_dead_letter_and_changes_nothing(value, cause, reason):
    run = Pipeline(max_input_size=50_000)
    run.send(*STREAM[:10], value, *STREAM[10:], keys=[b"%d" % i for i in range(61)])
    (letter,) = run.dead_letters
    assert (letter.value, letter.key) == (value, b"10")
    assert [letter.note(name) for name in ("topic", "partition", "offset", "cause")] == [
        "samples",
        "2",
        "10",
        cause,
    ]
    assert reason in letter.note("reason")
    clean = Pipeline().send(*STREAM)
    assert [row["prediction"] for row in run.answers] == [
        row["prediction"] for row in clean.answers
    ]
    assert all(message.key == b"%d" % message.json["offset"] for message in run.predictions)


@pytest.mark.parametrize(
    "value",
    [
        b'\xef\xbb\xbf{"x1": 1, "x2": 2}',
        b'\r\n {\n "x1" : 1,\n "x2": 2 }\r\n',
        b'{"x1": 1, "x2": 2, "y": NaN}',
        b'{"x1": 1, "x2": 2, "a":' + b"[" * 199 + b"]" * 199 + b"}",
        b'{"x1": 1, "x2": 2, "a": "\\\\\\"' + b"[" * 900 + b'"}',
        b'{"x1": 1, "x2": 2, "a": [' + b"{}," * 900 + b"{}]}",
    ],
    ids=["bom", "spaces", "nan", "deepest", "brackets in text", "wide"],
)
def test_unusual_but_good_messages(value):
    run = Pipeline().send(value)
    assert (run.values, run.causes) == ([[1, 2]], {})


PIECES = st.sampled_from(
    [b'{"x1":', b"1", b"}", b",", b"[", b"]", b'"', b"\n", b'{"x2":2}', b"NaN"]
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.lists(PIECES, max_size=5).map(b"".join) | st.binary(max_size=6), max_size=6))
def test_fragments_never_join_up_with_their_neighbours(fragments):
    values = [*fragments, as_bytes(STREAM[0])]
    together, apart = Pipeline().send(*values), Pipeline()
    for value in values:
        apart.send(value)
    assert together.predictions == apart.predictions
    assert together.dead_letters == apart.dead_letters
    assert together.answers[-1]["offset"] == len(fragments)


VALUES = st.sampled_from([0, -1.5, 10**17 + 1, 10**400, True, None, "2", "a", [], {"x1": 1}])
NUMBERS = st.integers(-9, 9) | st.floats(-9, 9)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.dictionaries(st.sampled_from(["x1", "x2", "y", "k"]), NUMBERS), max_size=4),
    st.dictionaries(st.sampled_from(["x1", "y", "k", "schema"]), VALUES, max_size=2),
    st.sampled_from([{}, {"key": "k"}, {"id": "k", "pass_fields": "x1"}]),
)
def test_an_event_reads_the_same_whether_or_not_its_poll_is_packed(plain, odd, options):
    values = [*plain, STREAM[0] | odd]
    alone, spoilt = Pipeline(**options).send(*values), Pipeline(**options).send(*values, b"{")
    assert alone.predictions == spoilt.predictions
    assert alone.dead_letters == spoilt.dead_letters[:-1]
    assert repr(alone.values) == repr(spoilt.values[:-1])


def test_the_record_gives_the_time_and_the_key():
    keys = [b"a", b"\xff", None, b"k" * 1001]
    run = Pipeline(key="@key").send(*STREAM[:4], keys=keys, timestamps=[1500, -1, 0, 0])
    assert [answer["model"] for answer in run.answers] == ["a", "\\xff"]
    assert run.causes == {2: "missing_key", 3: "too_large"}
    assert run.events[0].times[0] == 1.5
    assert math.isnan(run.events[0].times[1])


def test_the_label_topic_holds_only_labels():
    run = Pipeline(id="id").send({"id": 1, "x1": 1, "x2": 2}, {"id": 2, "x1": 1, "x2": 2})
    labels = [{"id": "1", "y": 5}, {"id": 2.0, "y": 6, "x1": "junk"}, {"y": 1}, {"id": 3, "x1": 1}]
    run.send(*labels, labels=True)
    assert (run.learned, len(run.answers)) == (2, 2)
    assert run.causes == {4: "not_a_label", 5: "not_a_label"}


def test_fields_seen_show_a_misspelling():
    run = Pipeline().send({"X1": 1, "inner": {"x2": 1}}, b"junk").send([{"from_array": 1}])
    assert run.codec.fields_seen() == ["X1", "inner.x2", "from_array"]


def test_json_needs_no_heavy_library():
    script = (
        "import json, sys, stream_gd.formats.codec, stream_gd.formats.requests;"
        "print(json.dumps(list(sys.modules)))"
    )
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert not {"pyarrow", "polars", "pandas", "confluent_kafka", "fastavro"} & set(loaded)
