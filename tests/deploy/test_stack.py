"""A real Prometheus scrapes two real workers, and is asked everything that we ship."""

import json
import math
import re
from pathlib import Path

import pytest
import yaml
from confluent_kafka import Producer

from tests.support.programs import eventually

DEPLOY = Path(__file__).parents[2] / "deploy"
DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/stream-gd.json").read_text())
(ALERTS,) = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"]
VARIABLES = {"$job": "stream-gd", "$model": ".*", "$__rate_interval": "8s", "$__range": "5m"}
QUERIES = {
    (panel["title"], target["legendFormat"]): target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", [])
}


def values(stack, query):
    for variable, value in VARIABLES.items():
        query = query.replace(variable, value)
    answer = stack.prometheus.get("/query", params={"query": query}).raise_for_status()
    found = [float(series["value"][1]) for series in answer.json()["data"]["result"]]
    assert found, f"no data for {query}"
    assert all(map(math.isfinite, found)), f"{found} for {query}"
    return found


def test_every_dashboard_query_has_data(stack):
    producer = Producer({"bootstrap.servers": f"127.0.0.1:{stack.kafka_ports['9092']}"})
    producer.produce("samples", b"not an event, for the rejects panel")
    assert producer.flush(60) == 0
    pickers = [each["query"] for each in DASHBOARD["templating"]["list"] if each["type"] == "query"]
    series = [re.sub(r"label_values\((.*), (\w+)\)", r"count by (\2) (\1)", p) for p in pickers]
    # Pooled workers publish no intervals, and have no correction.
    single = re.compile(r'gd_(interval|fit_error|signal_size|hour_mean|weekday_mean)|"fit"')
    queries = [q for q in QUERIES.values() if stack.scale == "single" or not single.search(q)]
    # These labels are not 0 or 1, so the query is tried on a counter with the same labels.
    queries = [query.replace("gd_log_loss_total", "gd_absolute_error_total") for query in queries]
    for query in queries + series:
        eventually(lambda query=query: values(stack, query))


def test_every_alert_has_data_on_both_sides_of_its_thresholds(stack):
    for rule in ALERTS["rules"]:
        # With `bool`, a comparison gives 0 where it would have dropped the series.
        for part in re.split(r"\n(?:or|and) ", re.sub(r"(>|==) ", r"\1 bool ", rule["expr"])):
            eventually(lambda part=part: values(stack, part))
    (loaded,) = stack.prometheus.get("/rules").json()["data"]["groups"]
    assert len(loaded["rules"]) == len(ALERTS["rules"])


def test_the_dashboard_is_right_with_two_workers(stack):
    def shown(*line):
        return values(stack, QUERIES[line])

    learning = {"single": 1, "pooled": 2}[stack.scale]
    eventually(lambda: shown("Workers", "learning") == [learning])
    eventually(lambda: shown("Workers", "ready") == [2])
    eventually(lambda: shown("Events", "all") == [pytest.approx(200, rel=0.2)])
    assert len(shown("Weights", "{{feature}} ({{model}})")) == 3
