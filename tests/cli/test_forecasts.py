import json

import numpy as np
import pandas as pd
import pytest

from stream_gd.backtest import rows as file_rows
from stream_gd.baseline.simple_rivals import SimpleRivals
from stream_gd.cli.main import main
from stream_gd.config import model as model_settings
from stream_gd.learning.events import Events
from stream_gd.learning.learner import Learner
from tests.support.messages import DAY, PATHS, Pipeline, announced, sales

FLAGS = [f"--{name}={value}" for name, value in PATHS.items() if value]


@pytest.fixture
def replay(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def replay(rows, *flags):
        pd.DataFrame(rows).to_csv("in.csv", index=False)
        main(["replay", "in.csv", "--no-baseline", "--json", "--forecasts=out.csv", *flags])
        lines = pd.read_csv("out.csv")
        lines["t"] = (
            pd.to_datetime(lines.time, utc=True) - pd.Timestamp(0, tz="UTC")
        ).dt.total_seconds()
        return lines, json.loads(capsys.readouterr().out)

    return replay


@pytest.mark.parametrize("small_batches", [False, True])
def test_replay_gives_the_services_paths_and_scores_them(replay, monkeypatch, small_batches):
    if small_batches:
        monkeypatch.setattr(file_rows, "_BATCH_CELLS", 20)
        monkeypatch.setattr(model_settings, "PATH_NUMBERS_AT_ONCE", 40)
    rows = [row | {"y": None} if row["t"] >= 30 * DAY else row for row in sales(32)]
    lines, result = replay(rows, *FLAGS)
    steps = [
        step for each in Pipeline(**PATHS).send(*announced(rows)).answers for step in each["path"]
    ]
    np.testing.assert_allclose(lines.prediction, [step["prediction"] for step in steps], 1e-14)
    assert lines.unplanned.tolist() == [False] * 174 + [False, False, True] * 2
    assert lines.row.tolist() == np.arange(60).repeat(3).tolist()
    assert (result["rows"], result["outcomes"]["planned"]) == (64, 4)

    labels = {(row["shop"], row["t"]): row["y"] for row in rows}

    def label(days_before):
        return np.array(
            [labels.get(at) for at in zip(lines.model, lines.t - days_before * DAY, strict=True)],
            float,
        )

    np.testing.assert_array_equal(lines.actual, label(0))
    last, season = label(lines.step), label(7)
    expected = pd.DataFrame(
        {
            "mae": abs(lines.prediction - lines.actual),
            "bias": lines.prediction - lines.actual,
            "last_label_mae": abs(last - lines.actual),
            "last_season_mae": abs(np.where(np.isnan(season), last, season) - lines.actual),
            "interval_coverage": lines.actual.between(lines.lower, lines.upper),
        }
    )
    expected = expected[lines.actual.notna()].groupby(lines.step).mean()
    np.testing.assert_allclose(pd.DataFrame(result["steps"])[expected.columns], expected)


def test_late_labels_are_joined_but_are_kept_from_the_rivals(replay, monkeypatch):
    monkeypatch.setattr(file_rows, "_BATCH_CELLS", 20)
    rows = [{"t": day * DAY, "shop": "a", "promo": 0, "y": day} for day in range(40)]
    lines, result = replay(rows, *FLAGS, "--label-delay=5d")
    assert lines.actual.dropna().tolist() == (lines.t[lines.t < 40 * DAY] / DAY).tolist()
    assert [each["last_label_mae"] for each in result["steps"]] == [6, 7, 8]
    assert not lines.unplanned[lines.actual.notna()].any()


@pytest.mark.parametrize("flag", ["--key", "--groups", "--categorical"])
def test_actual_is_the_series_own_through_jitter_and_weekends(replay, flag):
    rows = [
        {"t": day * DAY + 37 * day % 600 + size, "shop": shop, "y": size * 100 + day}
        for day in range(40)
        for shop, size in (("=a", 1), ("b", 5))
        if day % 7 < 5 and (shop, day) != ("b", 17)
    ]
    lines, _ = replay(rows, "--target=y", "--time=t", flag, "shop", "--horizon=3d")
    labels = {(row["shop"], row["t"] // DAY): row["y"] for row in rows}
    expected = [labels.get((row["shop"], row["t"] // DAY + 3)) for row in rows]
    np.testing.assert_array_equal(lines.actual, np.array(expected, float))
    assert lines.model[0] == ("'=a" if flag == "--key" else "default")


def test_a_level_that_only_describes_an_event_splits_nothing(replay):
    rows = [{"t": day * DAY, "sky": day % 3, "y": day} for day in range(20)]
    lines, _ = replay(rows, "--target=y", "--time=t", "--groups=sky", "--horizon=1d")
    assert lines.actual[:-1].tolist() == list(range(1, 20))


@pytest.mark.parametrize(
    ("every", "horizon", "back"), [("W", "7d", 52), ("ME", "3y", 36), ("QS", "3mo", 4)]
)
def test_sparse_data_has_last_years_value_for_a_rival(every, horizon, back):
    model = model_settings.ModelSettings(target="y", time="t", horizon=horizon)
    times = pd.date_range("2001-01-01", periods=70, freq=every).to_numpy("M8[s]").astype(float)
    events, rivals = Events(np.empty((70, 0)), np.arange(70.0), times=times), SimpleRivals(model)
    found = rivals.predict(events, Learner(model).process(events))
    last_year = found[55:, rivals.names.index("last_season_364d")]
    assert (last_year == np.arange(55, 70) + (36 if horizon == "3y" else 1) - back).all()


def test_monthly_data_is_high_in_a_month_and_not_on_a_weekday(tmp_path, capsys):
    months = pd.date_range("2001-01-01", periods=48, freq="MS")
    pd.DataFrame({"t": months, "y": 100 + 30 * (months.month == 7)}).to_csv(
        file := tmp_path / "in.csv"
    )
    main(["replay", str(file), "--target=y", "--time=t", "--no-baseline"])
    assert "Highest in July" in capsys.readouterr().out
