"""What passes through to a prediction, and the size of what is written."""

import math

import pytest
from pydantic import ValidationError

from stream_gd.config.messages import MessageSettings
from stream_gd.learning.learner import Learner
from tests.support.messages import Pipeline, event, from_arrow, to_arrow

TRACE = ("traceparent", b"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")
HEADERS = [TRACE, ("X-B3-TraceId", b"1"), ("authorization", b"secret"), ("tenant", None)]


@pytest.mark.parametrize(
    ("settings", "passed"),
    [
        ({}, HEADERS[:2]),
        ({"pass_headers": "tenant"}, HEADERS[3:]),
        ({"pass_headers": "*"}, HEADERS),
        ({"pass_headers": ""}, []),
    ],
)
def test_headers_pass_through(settings, passed):
    run = Pipeline(**settings)
    run.send(event(0), b"", event(1), [event(2)], headers=[None, HEADERS, HEADERS, HEADERS])
    assert [message.headers for message in run.predictions] == [[], passed, passed]
    assert run.dead_letters[0].headers[:4] == HEADERS


def test_a_dead_letter_sent_back_in_does_not_gather_old_reasons():
    first = Pipeline().send(b"", headers=[[TRACE]]).dead_letters[0]
    assert Pipeline().send(b"", headers=[first.headers]).dead_letters == [first]


def test_fields_pass_through_as_they_were_and_never_replace_ours():
    row = event(0) | {"id": 7, "status": "open", "user": {"tags": ["a"], "n": 10**30}}
    (answer,) = Pipeline(pass_fields="id,status,user.tags,user.n,x1,nope").send(row).answers
    assert answer["status"] == "warming_up"
    passed = [answer[name] for name in ("id", "input_status", "user.tags", "user.n", "x1", "nope")]
    assert passed == [7, "open", ["a"], 10**30, row["x1"], None]


@pytest.mark.parametrize("large", ["field", "key", "header"])
def test_nothing_written_is_over_the_size_limit(large):
    padding = "p" * 20_000
    run = Pipeline(max_output_size=16_384, pass_fields="note").send(
        event(0),
        event(1) | {"note": padding if large == "field" else ""},
        event(2),
        keys=[None, padding.encode() if large == "key" else b"k", None],
        headers=[None, [("baggage", padding.encode())] if large == "header" else None, [TRACE]],
    )
    assert [(message.json["offset"], message.headers) for message in run.predictions] == [
        (0, []),
        (2, [TRACE]),
    ]
    (letter,) = run.dead_letters
    assert run.causes == {1: "answer_too_large"}
    assert letter.size <= 16_384 < int(letter.note("truncated"))


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"output_format": "avro"}, "needs --schema-registry"),
        ({"schema_registry": "localhost:8081"}, "must be a URL"),
        ({"schema_registry": "https://me:hunter2@localhost"}, "must not hold credentials"),
        ({"schema_registry_password": "hunter2"}, "go together"),
        ({"schema_registry_token": "hunter2\n"}, "line breaks"),
        ({"pass_fields": 'a"b'}, "quotes"),
    ],
)
def test_wrong_settings_are_refused_without_showing_secrets(settings, complaint):
    with pytest.raises(ValidationError, match=complaint) as caught:
        MessageSettings(**settings)
    assert "hunter2" not in str(caught.value)


def test_a_long_poll_keeps_each_answer_with_its_key_and_headers():
    rows = range(1300)
    values = [
        event(i) | {"x2": None if i % 7 else 1.0, "note": "n" * (i == 777) * 20_000} for i in rows
    ]
    values[3] = {"y": 1}
    headers = [[("b3", b"%d" % i)] if i > 1100 else None for i in rows]
    pipeline = Pipeline(pass_fields="note", max_output_size=16_384)
    pipeline.send(*values, keys=[b"%d" % i for i in rows], headers=headers)
    assert pipeline.causes == {3: "no_features", 777: "answer_too_large"}
    assert [(each.json["offset"], each.key, each.headers) for each in pipeline.predictions] == [
        (i, b"%d" % i, headers[i] or []) for i in rows if i not in pipeline.causes
    ]
    assert [x2 == 1 for _, x2 in pipeline.values] == [i % 7 == 0 for i in rows]


def test_a_prediction_names_its_service_alone_or_in_a_batch():
    run = Pipeline(name="challenger").send(event(0), [event(1)], to_arrow([event(2)]))
    single, array, table = run.predictions
    rows = [single.json, *array.json, *from_arrow(table.value)]
    assert [row["made_by"] for row in rows] == ["challenger"] * 3


@pytest.mark.parametrize("wrap", [list, lambda rows: [rows], lambda rows: [to_arrow(rows)]])
def test_a_score_for_each_label_that_meets_a_prediction(wrap):
    rows = [event(i) | {"id": i, "shop": "a"} for i in range(200)]
    for i, row in enumerate(rows):
        row["y"] += i % 3 / 10 + 50 * (i == 199)
    rows[160]["y"] = None
    run = Pipeline(id="id", key="shop").send(*wrap(rows))
    scores = {score.json["id"]: score.json for score in run.scores}
    answers = Pipeline(id="id", key="shop").send(*rows).answers
    met = [each for each in answers if None not in (each["prediction"], each["label"])]
    assert {at: each["error"] for at, each in scores.items()} == {
        each["id"]: each["label"] - each["prediction"] for each in met
    }
    assert [at for at, score in scores.items() if score.get("surprising")] == [199]
    assert {(score.key, score.json["key"]) for score in run.scores} == {(b"a", "a")}


def test_every_score_of_a_long_poll_has_its_key_even_if_that_is_empty():
    keys = [b"", b"a"] * 350
    scores = Pipeline(key="@key").send(*map(event, range(700)), keys=keys).scores
    assert len(scores) > 600
    assert [each.key for each in scores] == [keys[each.json["offset"]] for each in scores]


def test_a_late_label_is_scored_under_its_events_key_and_only_once():
    run = Pipeline(id="id", key="shop").send(
        *(event(i) | {"id": i, "shop": "a"} for i in range(30))
    )
    run.scores.clear()
    run.send({"id": "late", "shop": "a", "x1": 1, "x2": 0}, *[{"id": "late", "y": 5}] * 2)
    (score,) = run.scores
    assert (score.json["key"], score.json["offset"]) == ("a", 31)
    assert score.json["error"] == 5 - run.answers[-1]["prediction"]


def test_a_forecast_says_its_time_and_is_scored_when_that_comes():
    run = Pipeline(time="t", horizon="2h").send(*(event(i) | {"t": 3600 * i} for i in range(40)))
    assert [answer["forecast_time"] for answer in run.answers] == [3600 * i for i in range(2, 42)]
    assert run.scores[-1].json["prediction"] == run.answers[-3]["prediction"]


def test_quantiles_are_by_level_alone_in_an_array_and_in_arrow():
    rows, given = [event(i) | {"y": i % 5} for i in range(150)], {"quantiles": "0.9,0.025"}
    run = Pipeline(**given).send(*rows)
    table = Learner(run.learner.settings).process(run.events[0]).quantiles.tolist()
    expected = [None if math.isnan(low) else {"0.025": low, "0.9": high} for low, high in table]
    assert expected[0] is None is not expected[-1]
    assert [answer["quantiles"] for answer in run.answers] == expected
    (array,) = Pipeline(**given).send([{}, *rows]).answers
    assert [answer["quantiles"] for answer in array] == expected
    (arrow,) = Pipeline(**given).send(to_arrow([dict.fromkeys(rows[0]), *rows])).predictions
    maps = [row["quantiles"] for row in from_arrow(arrow.value)]
    assert [pairs and dict(pairs) for pairs in maps] == expected


@pytest.mark.parametrize(("levels", "name"), [("", "quantiles"), ("0.5", "input_quantiles")])
def test_a_passed_field_makes_way_for_quantiles_only_when_there_are_any(levels, name):
    run = Pipeline(pass_fields="quantiles", quantiles=levels).send(event(0) | {"quantiles": 4})
    assert run.answers[0][name] == 4
