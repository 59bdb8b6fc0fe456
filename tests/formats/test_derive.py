"""`--derive`, `--missing`, and several fields read as one."""

import json
import math
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from stream_gd.config.model import ModelSettings
from stream_gd.formats.requests import RequestCodec
from tests.support.messages import Pipeline, as_bytes, from_arrow, read_lines, read_table, to_arrow

NAN = math.nan
ROW = {"a": 3, "b": "4", "gap": None, "city": "Oslo", "t": "2024-02-29T23:45:00Z"} | {
    "pm2.5": 8,
    "wind speed": 2,
    "in": {"x": 5},
    "list": [6, 7],
    "µg": 9,
    "blank": "",
}


@pytest.fixture(params=["json", "table"])
def read(request):
    def read(rows, **given):
        model = ModelSettings(**{"target": "y", "features": "z"} | given)
        if request.param == "json":
            return read_lines(list(map(as_bytes, rows)), model)
        return read_table(pa.Table.from_pylist(rows), model)

    return read


EXPRESSIONS = {
    "a + b * 2 - 1 / 4": 10.75,
    "-a ** 2": -9,
    "2 * a ^ 2": 18,
    "+b // a + -b % a": 3,
    "sqrt(a*a + b*b)": 5,
    "log(a) + log1p(b) + exp(1)": math.log(15) + math.e,
    "abs(-a) + floor(-0.5)": 2,
    "min(a, b, 3.5) * max(a, b)": 12,
    "sin(pi / 2) + cos(pi)": 0,
    "(a < b) + (a <= 3) + (a > b) + (b >= 5) + (a == 3) + (a != 3)": 3,
    "a and not b or false": 0,
    "a > 1 and b > 1 and true": 1,
    "city == 'Oslo'": 1,
    'city != "Oslo; #1"': 1,
    "blank == 'sale'": 0,
    "blank == ''": 1,
    "a == b": 0,
    "concat(city, ' ', a, b) == 'Oslo 34'": 1,
    "pm2.5 + `wind speed` + in.x + list.1 + µg": 31,
    "year(t) + month(t) / 100": 2024.02,
    "day(t) + dayofyear(t) / 100": 29.6,
    "hour(t) + minute(t) / 60": 23.75,
    "weekday(t)": 3,
    "epoch(t) - epoch('2024-02-29')": 85500,
    "hour('2024-01-01', a)": 3,
    **dict.fromkeys(["a / 0", "log(0)", "sqrt(-a)", "(-8) ** 0.5", "9 ** 9 ** 9", "a % 0"], NAN),
    **dict.fromkeys(["gap + 1", "gap > 1", "not gap", "gap ** 0", "max(a, gap)"], NAN),
    **dict.fromkeys(["hour(gap)", "year(1e40)", "list.2", "absent"], NAN),
}


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expressions(read, expression):
    events, rejections = read([ROW | {"y": 1}], derive=f"z = {expression}")
    assert events.values[0, 0] == pytest.approx(EXPRESSIONS[expression], nan_ok=True)
    assert not rejections


@pytest.mark.parametrize(
    ("definitions", "sentence"),
    [
        ("z", "must be NAME=EXPRESSION"),
        ("a == 1", "must be NAME=EXPRESSION"),
        ("z=`caf\udce9`", "must be UTF-8"),
        ("z=", "not a whole expression"),
        ("z=wind speed", "backticks"),
        ("z=a # b", "not a whole expression"),
        ("z=a*2, w=b", "not a whole expression"),
        ("z=a + 'b", "not a whole expression"),
        ("z=sqr(a)", "no function 'sqr'; did you mean 'sqrt'"),
        ("z=__import__('os')", "no function"),
        ("z=(a).real", "may hold only"),
        ("z=a[0]", "may hold only"),
        ("z=a & b", "may hold only"),
        ("z=1e999", "may hold only"),
        ("z=log(a, 2)", "log takes one value, not 2"),
        ("z=1 < a < 2", "join two comparisons"),
        ("z=city + '-'", "join text with concat"),
        ("z=concat(a, b)", "z is text, not a number"),
        ("z=z + 1", "'z' is used before it is defined"),
        ("z=w; w=a", "'w' is used before it is defined"),
        ("z=a; z=b", "defines 'z' twice"),
        ("w=y; z=w*2", "z uses the target 'y'"),
        ("z=a; y=a>1", "'z' would give away the target 'y', which is derived from 'a'"),
        ("y=log(z)", "'z' would give away"),
        ("y=a/b; z=y+1", "'z' would give away"),
        ("z=a/b; y=log(z)", "derived from 'a' and 'b'"),
        ("y=concat(a, b)", "y is text"),
        ("y=1+1", "must be derived from some field"),
        ("z=" + "a+" * 500 + "a", "longer than 1,000"),
        ("z=" + "-" * 900 + "a", "more than 100 operations deep"),
        ("z=" + "(" * 400 + "a" + ")" * 400, "not a whole expression"),
        (";".join(f"z{i + 1}=z{i}+1" for i in range(99)), "more than 100 operations deep"),
        (";".join(f"z{i}=a" for i in range(201)), "at most 200"),
    ],
    ids=lambda text: text[:24],
)
def test_a_mistake_gets_a_sentence(definitions, sentence):
    with pytest.raises(ValidationError) as caught:
        ModelSettings(target="y", features="z", derive=definitions)
    assert sentence in caught.value.errors()[0]["msg"]


def test_a_field_that_is_used_twice_is_worked_out_once(read):
    doublings = [f"z{i + 1}=z{i}+z{i}" for i in range(45)]
    assert read([{"z0": 1}], derive=doublings, features="z45")[0].values[0, 0] == 2**45
    joins = [f"t{i + 1}=concat(t{i},t{i})" for i in range(45)]
    _, rejections = read([{"z": 1, "t0": "ab"}], derive=joins, key="t45")
    assert rejections[0].cause == "too_large"


def test_a_definition_changes_with_what_it_is_computed_from():
    def definition(derive):
        return ModelSettings(target="y", features="z", derive=derive).definition("z")

    assert definition("w=a*2; z=w+1") == definition("other=b; w = (a * 2); z = w + 1.0")
    assert definition("w=a*2; z=w+1") != definition("w=a*3; z=w+1")


def test_a_bad_value_is_rejected_under_its_own_name(read):
    _, rejections = read([{"a": "1"}, {"a": "warm"}], derive="z=a*2")
    assert rejections == {1: ("wrong_type", "field 'a' is 'warm', which is not a number")}


def test_a_derived_name_works_wherever_a_field_does(read):
    derive = {"z": "a*2", "h": "hour(t)", "k": "concat(city,'/',a)", "late": "epoch(t)+60"}
    roles = {"categorical": "h", "key": "k", "id": "k,z", "time": "late", "sample_weight": "z"}
    events, _ = read([ROW], derive=derive, timezone="Asia/Kolkata", **roles)
    assert (events.levels, events.keys, events.ids) == ((["5"],), ["Oslo/3"], ["Oslo/3,6"])
    assert (events.times.tolist(), events.sample_weights.tolist()) == ([1_709_250_360], [6])


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)),
    st.sampled_from(["UTC", "Europe/Berlin", "America/St_Johns", "Australia/Lord_Howe"]),
)
def test_calendar_parts_are_pythons(wall, zone):
    local = wall.replace(microsecond=0, tzinfo=ZoneInfo("UTC")).astimezone(ZoneInfo(zone))
    parts = ["year", "month", "day", "hour", "minute", "weekday", "dayofyear"]
    derive = [f"{part}={part}(t)" for part in parts]
    model = ModelSettings(target="y", features=parts, derive=derive, timezone=zone)
    events, _ = read_lines([as_bytes({"t": local.timestamp()})], model)
    expected = local.timetuple()
    assert events.values[0].tolist() == [*expected[:5], *expected[6:8]]


def test_joined_keys_never_collide_and_need_every_part(read):
    rows = [("a,b", "c"), ("a", "b,c"), ("a\\", "b"), ("EWR", "1.0"), ("a", None)]
    events, _ = read([{"z": 1, "p": p, "q": q} for p, q in rows], key="p,q")
    assert events.keys == ["a\\,b,c", "a,b\\,c", "a\\\\,b", "EWR,1", None]


def test_codes_for_no_reading(read):
    rows = [
        {"z": z, "a": z, "y": z} for z in ("-9999.0", " err", "-200", "-999.9000244140625", "7")
    ]
    events, rejections = read(
        rows, features="z,w", derive="w=a-207", missing="-9999,ERR,-200,-999.9"
    )
    np.testing.assert_array_equal(events.values, [[NAN, NAN]] * 4 + [[7, -200]])
    np.testing.assert_array_equal(events.labels, [NAN] * 4 + [7])
    assert not rejections


def test_derived_values_make_no_event_of_a_late_label_or_of_junk():
    derive = ["h=hour(t)", "sale=promo=='sale'"]
    run = Pipeline(features="x,sale", categorical="h", derive=derive, id="shop,n", time="t")
    label = {"shop": "a", "n": 1, "t": 7200, "y": 5}
    run.send({"shop": "a", "n": 1, "t": 0, "x": 1}, label, {"other": 1})
    assert [answer["id"] for answer in run.answers] == ["a,1"]
    assert (run.learned, run.causes) == (1, {2: "no_features"})


def test_messages_batches_and_requests_agree():
    rows = [{"n": i, "a": i % 5, "y": 1 + 2 * (i % 5) ** 2} for i in range(20)]
    given = {"features": "z", "derive": ["z=a^2", "i=concat('e',n)"], "id": "i", "pass_fields": "z"}
    single = Pipeline(**given).send(*rows)
    table = from_arrow(Pipeline(**given).send(to_arrow(rows)).predictions[0].value)
    for name in ("id", "z", "prediction"):
        assert [row[name] for row in table] == [row[name] for row in single.answers]
    assert (single.answers[3]["id"], single.answers[3]["z"]) == ("e3", 9)
    assert single.fit == pytest.approx([1, 2])
    request = RequestCodec(single.learner.settings).decode(b'{"a": 3, "n": 7}')
    answer = json.loads(request.answer(single.learner.publish().predict(request.events)))
    assert (answer["id"], answer["prediction"]) == ("e7", pytest.approx(19, abs=0.01))


def test_inputs_may_share_fields_with_the_target_but_not_all_unless_it_is_forecast():
    ratio = {"target": "lp", "derive": "lp=log(price/area)", "features": "area"}
    for leak in {"features": "area,price"}, {"groups": "price"}, {"key": "price"}:
        with pytest.raises(ValidationError, match="'area' and 'price' would give away"):
            ModelSettings(**ratio | leak)
        ModelSettings(**ratio | leak, time="t", horizon="1h")


@pytest.mark.parametrize("target", ["y=delay > 15", "y=state == 'late'", "y=state != 'fine'"])
def test_a_target_derived_from_a_missing_value_is_missing(read, target):
    sent = [("20", "late"), ("3", "fine"), (None, None), ("", " "), ("-9999", "Unknown")]
    rows = [{"z": 1, "delay": delay, "state": state} for delay, state in sent]
    events, rejections = read(rows, derive=target, missing="-9999,unknown")
    np.testing.assert_array_equal(events.labels, [1, 0, NAN, NAN, NAN])
    assert not rejections


@pytest.mark.parametrize("labels", [False, True])
def test_a_late_label_carries_the_fields_of_a_derived_target_even_a_feature(labels):
    run = Pipeline(features="area,rooms", derive="y=price/area", id="id", correction=False)
    homes = [{"id": i, "area": 50 + i, "rooms": i % 4} for i in range(20)]
    sales = [{"id": i, "area": 50 + i, "price": (50 + i) * (7 + i % 4)} for i in range(20)]
    run.send(*homes).send(*sales, {"id": 0, "price": 1}, labels=labels)
    assert (len(run.answers), run.learned) == (20, 20)
    assert run.fit == pytest.approx([7, 0, 1], abs=1e-6)
    (letter,) = run.dead_letters
    assert ("'id' and 'price' and 'area'" if labels else "features") in letter.note("reason")
    body = b'{"area": 60, "rooms": 2, "price": "unknown"}'
    answer = json.loads(RequestCodec(run.learner.settings).answer(body, run.learner.view().predict))
    assert (answer["prediction"], "imputed" in answer) == (pytest.approx(9, abs=0.01), False)
