"""`stream-gd demo`, run as a user runs it."""

import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from confluent_kafka.admin import AdminClient

from stream_gd.cli.demo_chart import AXIS_WIDTH, line_chart
from stream_gd.cli.main import main
from tests.support.programs import HTTP, background, eventually

DEMO = [sys.executable, "-m", "stream_gd", "demo", "--http", "127.0.0.1:0", "--duration", "120"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def read_until(lines, pattern):
    return next(found for line in lines if (found := re.search(pattern, line)))


def test_the_weights_converge_on_the_embedded_broker_and_sigterm_ends_it():
    with background([*DEMO, "--client", "kafka-python", "--rate", "600"], **PIPES) as demo:
        url = read_until(demo.stdout, r"Model: (\S+)")[1]
        read_until(demo.stdout, r"events \| converged")
        truth = pytest.approx({"x1": 2, "x2": -3}, abs=0.3)

        def converged():
            weights = HTTP.get(url).json()["weights"]
            return {"x1": weights["x1"], "x2": weights["x2"]} == truth

        eventually(converged)
        # Two made-up weeks in, when River is past its slow start.
        compared = r"^(?:[2-9]|\d\d+),\d+ events.*mean error stream-gd ([\d.]+), River ([\d.]+)"
        ours, river = map(float, read_until(demo.stdout, compared).groups())
        assert ours < river
        demo.terminate()
        output, errors = demo.communicate()
    assert demo.returncode == 0
    # On a slow machine the stream gets as far as a jump, which is logged.
    assert [line for line in errors.splitlines() if "lasting change" not in line] == []
    assert output.splitlines()[-1].startswith("Finished: ")


def test_a_terminal_gets_the_screen_and_its_cursor_back_after_ctrl_c():
    ours, theirs = pty.openpty()
    terminal = {"TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24", "PYTHONUTF8": "1"}
    options = {"stdout": theirs, "stderr": theirs, "start_new_session": True}
    with (
        open(ours, encoding="utf-8", errors="replace") as screen,
        background([*DEMO, "--no-baseline"], env=os.environ | terminal, **options) as demo,
    ):
        os.close(theirs)
        read_until(screen, r"┤.*[\u2801-\u28ff]")
        read_until(screen, r"x2.*-3\.000")
        os.killpg(demo.pid, signal.SIGINT)
        rest = ""
        with suppress(OSError):  # how Linux ends a terminal's output
            while character := screen.read(1):
                rest += character
        assert demo.wait() == 0
    assert "\x1b[?25h" in rest
    assert "Traceback" not in rest


def test_on_real_kafka_it_takes_the_model_flags_and_leaves_no_topics(bootstrap):
    flags = ["--duration", "5", "--key", "site", "--features", "x1", "--lags", "1", "--no-baseline"]
    admin = AdminClient({"bootstrap.servers": bootstrap})

    def topics():
        return {name for name in admin.list_topics(timeout=30).topics if "stream-gd-demo" in name}

    before = topics()
    with background([*DEMO, "--bootstrap", bootstrap, *flags], **PIPES) as demo:
        read_until(demo.stdout, "Learning y")
        assert topics() - before
        output, _ = demo.communicate()
    assert demo.returncode == 0
    assert "y@lag1=" in output.splitlines()[-1]
    assert topics() <= before


def test_the_help_has_the_true_defaults_and_few_flags(capsys):
    main(["demo", "--help"])
    shown = " ".join(capsys.readouterr().out.split())
    assert re.findall(r"\[([^-\]]+)\]", shown)[1:5] == ["300", "x1,x2,x3", "1000", "auto"]
    assert "--sasl" not in shown


def test_a_field_that_the_stream_lacks_is_a_wrong_setting(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["demo", "--target", "price"])
    assert "no field 'price'" in capsys.readouterr().err


def test_the_chart_joins_its_points_and_keeps_the_latest():
    chart = line_chart({"red": [5, 5, 0, 0, 7, 7]}, low=0, high=7, width=AXIS_WIDTH + 2, height=2)
    assert chart.plain.splitlines() == ["      7 ┤ ⡏", "      0 ┤⣀⠇"]
