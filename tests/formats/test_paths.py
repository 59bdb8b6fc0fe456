import pytest
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import SerializationContext

from tests.support.messages import DAY, PATHS, Pipeline, announced, from_arrow, sales, to_arrow
from tests.support.registry import BY_TOPIC

FIRST = {"t": 0, "shop": "c", "promo": None, "y": None}  # neither a plan nor a label
ROWS = [FIRST, *announced(sales(50))]


def plain(path):
    """As JSON has it."""
    return path and [
        {name: value for name, value in step.items() if value is not False}
        | {"quantiles": dict(step["quantiles"])}
        for step in path
    ]


def test_every_format_gives_the_same_paths(registry):
    answers = Pipeline(**PATHS).send(*ROWS).answers
    paths = [each["path"] for each in answers]
    assert (len(paths), paths[0]) == (101, None)
    assert [step["time"] for step in paths[1]] == [DAY, 2 * DAY, 3 * DAY]
    assert [step.get("unplanned") for step in paths[-3]] == [None, True, True]
    assert (answers[-3]["unplanned"], answers[-3]["upper"]) == (True, paths[-3][-1]["upper"])

    assert [each["path"] for each in Pipeline(**PATHS).send(ROWS).answers[0]] == paths
    arrow = Pipeline(**PATHS, max_output_size=16384).send(to_arrow(ROWS)).predictions
    assert len(arrow) > 1
    assert [plain(row["path"]) for each in arrow for row in from_arrow(each.value)] == paths
    avro = Pipeline(**PATHS, schema_registry=registry.url, output_format="avro").send(*ROWS)
    read = AvroDeserializer(registry.client(), conf=BY_TOPIC)
    context = SerializationContext("predictions", "value")
    assert [plain(read(each.value, context)["path"]) for each in avro.predictions] == paths


def test_a_planned_field_is_read_as_a_feature_is_and_may_be_one():
    given = {"features": "price", "planned": "price,sale", "derive": 'sale=kind=="sale"'}
    run = Pipeline(**PATHS | given, missing="-1")
    run.send(*({"t": 0, "shop": "a", "price": p, "kind": "sale"} for p in ("2", -1, "dear")))
    assert run.events[0].plans[0].tolist() == pytest.approx([2, 1])
    assert str(run.events[0].plans[1].tolist()) == "[nan, 1.0]"
    assert (run.answers, run.causes) == ([], {2: "wrong_type"})


def test_a_passed_field_keeps_the_name_path_unless_there_is_one():
    row = {"x1": 1, "t": 0, "shop": "a", "y": 1, "path": "/home"}
    assert Pipeline(pass_fields="path").send(row).answers[0]["path"] == "/home"
    assert Pipeline(**PATHS, pass_fields="path").send(row).answers[0]["input_path"] == "/home"
