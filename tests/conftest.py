"""What every test shares."""

import gc
import os
import re

import pytest

# Before NumPy loads. Its threads would spin on cores that other tests need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
gc.set_threshold(200_000)  # as the commands do

pytest_plugins = ["tests.support.kafka"]

LONGEST = ("test_on_kafka", "test_examples", "test_against_twin", "test_security")
LONG = ("test_three_brokers", "test_stack", "test_simulation", "test_page", "test_demo")

SLOW = re.compile(
    r"test_stack\.py::.*\[pooled\]"
    r"|survive_three_workers_and_back_with_kills\[kafka-python\]"
    r"|a_second_worker_change_nothing\[kafka-python\]"
    r"|with_the_documented_acls\[kafka-python-keys\]"
    r"|test_a_commit_caught_by_a_restart_of_the_broker"
    r"|test_another_target_is_refused_until_a_reset"
    r"|test_three_brokers\.py"
    r"|test_a_standby_takes_over_all_three_partitions"
    r"|test_on_real_kafka_it_takes_the_model_flags|converge_on_the_embedded_broker"
    r"|under_any_schedule_of_faults|the_schedules_expose_a_zombie|the_same_schedule_again"
    r"|test_on_kafka\.py::test_pooled_workers_reach_the_same_exact_fit"
)
"""Costly variants of other tests, which would take CI past ten minutes on a slow machine."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW.search(item.nodeid):
            item.add_marker(pytest.mark.slow)
    # Long files go first, so that no worker starts one while the others run out of tests.
    items.sort(key=lambda item: (item.path.stem not in LONGEST, item.path.stem not in LONG))


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk all the imported libraries


@pytest.fixture(autouse=True)
def _no_settings_from_the_shell(monkeypatch):
    for name in list(os.environ):
        if name.startswith("STREAM_GD_") and not name.startswith("STREAM_GD_TEST_"):
            monkeypatch.delenv(name)
