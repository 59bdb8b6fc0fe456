import csv
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from sklearn.metrics import log_loss

from stream_gd.backtest import rows as file_rows
from stream_gd.backtest import stretches, timeline
from stream_gd.baseline import child, river_models
from stream_gd.cli.main import main
from tests.support.browser import chromium, watched_page

COUNT = 200
ROW = np.arange(COUNT)
X = np.column_stack([(7 * ROW % 11 - 5) / 3, (5 * ROW % 13 - 6) / 7])
Y = 1 + X @ [2, -3] + (3 * ROW % 7 - 3) / 10
MODEL = ["--target", "y", "--features", "x1,x2"]


def write(**columns):
    columns = {"t": ROW * 86400, "x1": X[:, 0], "x2": X[:, 1], "y": Y} | columns
    with open("data.csv", "w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


def predictions():
    with open("out.csv", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(autouse=True)
def _data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write()


class InThisProcess:
    """Spares importing River for each replay. The tests that run the program have a real child."""

    def __init__(self, _, setup):
        self._work = river_models.RiverModels(setup)

    def send(self, message):
        self._reply = self._work(pickle.loads(pickle.dumps(message)))

    def receive(self):
        return self._reply

    def close(self):
        pass


@pytest.fixture
def replay(capsys, monkeypatch):
    monkeypatch.setattr(child, "Child", InThisProcess)

    def replay(*arguments, file="data.csv"):
        main(["replay", file, *MODEL, "--no-baseline", *arguments])
        shown = capsys.readouterr().out
        return json.loads(shown) if "--json" in arguments else shown

    return replay


def test_from_a_pipe_to_json_with_river_beside_us():
    command = [sys.executable, "-m", "stream_gd", "replay", "-", *MODEL, "--window=50", "--json"]
    done = subprocess.run(command, input=Path("data.csv").read_bytes(), capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    result = json.loads(done.stdout)
    assert (result["rows"], result["learned"], result["rejected"]) == (COUNT, COUNT, 0)
    fit = np.linalg.lstsq(np.column_stack([np.ones(50), X[-50:]]), Y[-50:])[0]
    optimal = result["models"]["default"]["optimal"]
    assert [optimal["intercept"], *optimal["weights"].values()] == pytest.approx(fit)
    baseline = result["baseline"]
    assert baseline["scored"] == result["scored"] == COUNT - 6
    assert baseline["last_label"]["mae"] == pytest.approx(np.abs(np.diff(Y))[5:].mean())
    assert result["mae"] < baseline["mae"]


def test_the_errors_are_those_of_the_predictions_written(replay):
    write(x1=np.where(ROW == 10, "abc", X[:, 0]), y=np.where(ROW == 20, "NA", Y))
    result = replay("--json", "--predictions=out.csv", "--interval=0.9")
    rows = predictions()
    assert ",".join(rows[0]) == "row,model,prediction,label,lower,upper,correction,stale"
    assert [int(row["row"]) for row in rows] == [row for row in range(COUNT) if row != 10]
    assert (result["learned"], result["rejected"]) == (COUNT - 2, 1)
    scored = [row for row in rows if row["prediction"] and row["label"]]
    misses = np.array([float(row["prediction"]) - float(row["label"]) for row in scored])
    assert result["mae"] == pytest.approx(np.abs(misses).mean())
    assert result["rmse"] == pytest.approx(np.sqrt(np.square(misses).mean()))


def test_the_weights_written_reproduce_each_prediction(replay):
    replay("--predictions=out.csv", "--emit-weights", "--no-correction")
    last = predictions()[-1]
    weights = list(json.loads(last["weights"]).values())
    assert float(last["intercept"]) + X[-1] @ weights == pytest.approx(float(last["prediction"]))


@pytest.mark.parametrize(
    "delay", [["--label-delay=30"], ["--label-delay=31d"], ["--label-time=due"]]
)
def test_no_prediction_sees_a_label_before_it_is_due(replay, delay):
    runs = []
    for labels in (Y, np.where(ROW < 100, Y, -Y)):
        write(y=labels, due=(ROW + 31 + ROW % 5) * 86400)
        result = replay(*delay, "--time=t", "--json", "--predictions=out.csv")
        runs.append([row["prediction"] for row in predictions()])
        assert [float(row["label"]) for row in predictions()] == labels.tolist()
        assert (result["rows"], result["learned"]) == (COUNT, COUNT)
    assert np.flatnonzero(np.not_equal(*runs))[0] == 131
    misses = [abs(float(each) - label) for each, label in zip(runs[1], labels, strict=True) if each]
    assert result["mae"] == pytest.approx(np.mean(misses))


def test_rejected_rows_keep_their_numbers_under_a_delay(capsys):
    write(x1=np.where(ROW == 50, "abc", X[:, 0]), x2=np.where(ROW == 60, 1e80, X[:, 1]))
    main(["replay", "data.csv", *MODEL, "--no-baseline", "--label-delay=5"])
    shown = capsys.readouterr()
    assert "198 learned, 2 rejected\n" in shown.out
    assert "row 50 was rejected: field 'x1' is 'abc'" in shown.err
    assert "row 60 was rejected" in shown.err


def test_windows_compared_in_one_pass_equal_separate_runs(replay):
    together = replay("--window=20,all,auto", "--json")["windows"]
    assert list(together) == ["20", "all", "auto"]
    for window, found in together.items():
        alone = replay(f"--window={window}", "--json")
        assert found["models"] == alone["models"]
        assert found["mae"] == pytest.approx(alone["mae"])


def test_drawing_a_report_changes_no_result(replay):
    plain, drawn = replay("--json"), replay("--json", "--report=out.html")
    assert drawn["models"] == plain["models"]
    assert drawn["mae"] == pytest.approx(plain["mae"])


def test_the_report_details_the_best_window_and_fits_a_phone(replay):
    keys = [f"<img src=x> {row % 2}" for row in ROW]
    write(k=keys, y=1000 * Y + np.where(ROW % 2, 900 * np.sin(ROW), 0))
    replay("--key=k", "--window=7,all", "--baseline", "--report=out.html")
    address = Path("out.html").resolve().as_uri()
    with chromium() as browser, watched_page(browser, [address]) as page:
        page.set_viewport_size({"width": 390, "height": 800})
        page.goto(address)
        expect(page.locator("#windows .answer")).to_contain_text("--window all.")
        expect(page.locator("#errors .u-legend")).to_contain_text("River")
        expect(page.locator("#loss .answer")).to_contain_text("the last 100 rows")
        expect(page.locator("#keys tbody th")).to_have_text(keys[1::-1])
        expect(page.locator("#weights .u-title")).to_have_text(["(intercept)", "x1", "x2"])
        x2 = page.locator("#weights .u-value").last.inner_text()
        assert float(x2.split()[0].replace(",", "")) == pytest.approx(-3000, abs=200)
        edges = "all => all.map(cell => cell.getBoundingClientRect().right)"
        assert max(page.locator(".table td").evaluate_all(edges)) < 390


def test_each_keys_error_is_that_of_its_predictions(replay):
    write(k=ROW % 3, y=Y + (ROW % 3) * np.sin(ROW))
    found = replay("--key=k", "--label-delay=4", "--json", "--predictions=out.csv")["key_errors"]
    assert list(found) == ["2", "1", "0"]
    for key, errors in found.items():
        own = [row for row in predictions() if row["model"] == key and row["prediction"]]
        misses = [abs(float(row["prediction"]) - float(row["label"])) for row in own]
        assert (errors["scored"], errors["mae"]) == (len(own), pytest.approx(np.mean(misses)))


def test_a_new_key_does_not_inherit_the_errors_of_one_that_it_evicted(replay):
    write(k=ROW // 100, y=np.where(ROW < 100, 1e6 * np.sin(ROW), Y))
    (errors,) = replay("--key=k", "--max-keys=1", "--json")["key_errors"].values()
    assert errors["mae"] < 1


def test_past_a_size_river_and_a_copy_of_the_model_get_the_same_stretches(replay, monkeypatch):
    monkeypatch.setattr(stretches, "STRETCH", 20)
    monkeypatch.setattr(stretches, "STRETCH_EVERY", 70)
    sampled = replay("--baseline", "--compare-rows=50", "--json")
    assert sampled["mae"] == pytest.approx(replay("--json")["mae"])
    given = np.r_[:50, 100:120, 170:190]
    write(t=given, x1=X[given, 0], x2=X[given, 1], y=Y[given])
    whole = replay("--baseline", "--json")["baseline"]
    for name in "scored", "mae", "stream_gd", "last_label":
        assert sampled["baseline"][name] == pytest.approx(whole[name])


@pytest.mark.parametrize("delay", [[], ["--label-delay=30"], ["--label-delay=31d"]])
def test_saved_and_loaded_it_continues_as_one_unbroken_run(replay, delay):
    write(k=ROW % 2)
    header, *lines = Path("data.csv").read_text().splitlines(True)
    flags = [*delay, "--key=k", "--time=t", "--lags=1", "--json", "--predictions=out.csv"]
    whole, expected = replay(*flags), [row["prediction"] for row in predictions()]
    found, parts = [], []
    for start, stop, files in (0, 90, "save"), (90, 95, "load save"), (95, COUNT, "load"):
        Path("part.csv").write_text("".join([header, *lines[start:stop]]))
        parts.append(replay(*flags, *(f"--{each}=s" for each in files.split()), file="part.csv"))
        found += [row["prediction"] for row in predictions()]
    assert found == expected
    assert parts[-1]["models"] == whole["models"]
    assert sum(part["scored"] for part in parts) == whole["scored"]


@pytest.mark.parametrize("other", [[], ["--label-delay=2d"]])
def test_held_labels_are_not_dropped_by_loading_them_another_way(replay, capsys, other):
    replay("--time=t", "--label-delay=5", "--save=s")
    with pytest.raises(SystemExit, match="2"):
        replay("--time=t", "--load=s", *other)
    assert "delayed" in capsys.readouterr().err


def test_the_bare_fit_is_scored_beside_the_prediction_even_under_a_delay(replay):
    write(y=Y + 3 * np.sin(ROW / 15))
    compared = replay("--baseline", "--label-delay=2", "--json")["baseline"]
    bare = replay("--baseline", "--label-delay=2", "--json", "--no-correction")["baseline"]
    assert compared["fit"] == pytest.approx(bare["stream_gd"])
    assert compared["stream_gd"]["mae"] < compared["fit"]["mae"]
    assert "fit" not in bare


def test_the_summary_names_the_row_of_a_surprise(replay):
    write(y=np.where(ROW == 150, 40, Y))
    assert re.search(r"Yes: \d of 194 labels.*\n150 +40 ", replay(), re.DOTALL)


def test_under_a_horizon_everyone_is_scored_on_the_label_of_that_much_later(replay):
    write(k=["a"] * COUNT)
    flags = ["--time=t", "--key=k", "--horizon=3d", "--baseline", "--predictions=out.csv"]
    result = replay(*flags, "--json")
    forecasts = np.array([float(row["prediction"] or "nan") for row in predictions()])[:-3]
    made = ~np.isnan(forecasts)
    ours = pytest.approx(np.abs(forecasts - Y[3:])[made].mean())
    compared = result["baseline"]
    assert result["mae"] == ours
    assert (compared["stream_gd"]["mae"], result["key_errors"]["a"]["mae"]) == (ours, ours)
    assert compared["last_label"]["mae"] == pytest.approx(np.abs(Y[:-3] - Y[3:])[made].mean())


def test_a_horizon_and_a_delay_both_hold_the_last_label_back(replay):
    result = replay("--time=t", "--horizon=3d", "--label-delay=2", "--baseline", "--json")
    compared = result["baseline"]
    misses = np.abs(Y[6:] - Y[:-6])[-compared["scored"] :]
    assert compared["last_label"]["mae"] == pytest.approx(misses.mean())


def test_the_headline_is_against_the_best_rival_and_shows_the_bias(replay):
    write(y=100 + 50 * (ROW % 7 == 5) + ROW / 100)
    flags = ["--time=t", "--seasons=none", "--baseline"]
    result = replay(*flags, "--json", "--predictions=out.csv")
    scored = [row for row in predictions() if row["prediction"]]
    bias = np.mean([float(row["prediction"]) - float(row["label"]) for row in scored])
    assert result["real_labels"]["bias"] == pytest.approx(bias)
    assert result["baseline"]["best"] == "last_season_7d"
    shown = " ".join(replay(*flags).split())
    assert "best simple rival, the last season (a week). Its RMSE" in shown
    ours, labels = (sum(float(row[name]) for row in scored) for name in ("prediction", "label"))
    assert result["totals"] == pytest.approx({"predictions": ours, "labels": labels})
    assert f"add up to {ours:,.0f}, and the labels to {labels:,.0f}" in shown
    assert f" {bias:.4g} " in shown
    assert not re.search("log.loss|logistic|base.rate", shown + json.dumps(result), re.IGNORECASE)


@pytest.mark.parametrize(
    ("flags", "ahead"), [([], 0), (["--label-delay=5"], 0), (["--time=t", "--horizon=3d"], 3)]
)
def test_the_quantiles_are_scored_as_they_were_written(replay, flags, ahead):
    result = replay(*flags, "--quantiles=0.9,0.25", "--json", "--predictions=out.csv")
    table = pd.read_csv("out.csv")
    assert list(table)[-2:] == ["q0.25", "q0.9"]
    for level, found in result["quantiles"].items():
        misses = (table["label"].shift(-ahead) - table[f"q{level}"]).dropna()
        loss = np.maximum(float(level) * misses, (float(level) - 1) * misses).mean()
        shares = {"at_or_under": (misses <= 0).mean(), "under": (misses < 0).mean()}
        assert found == pytest.approx({"scored": len(misses), "pinball_loss": loss} | shares)
    assert (level, len(misses) > 50) == ("0.9", True)


def test_the_summary_tells_ties_with_a_quantile_apart(replay):
    assert "Under" not in replay("--quantiles=0.5")
    write(y=0 * Y)
    assert re.search(r"within 0.0 points.*\n0.5 +100.0% +0.0% ", replay("--quantiles=0.5"), re.S)


@pytest.mark.parametrize("form", ["csv", "parquet", "derived"])
def test_yes_or_no_labels_are_judged_by_log_loss(replay, form):
    yes, flags = Y + 2 * np.sin(ROW) > 2, ["--predictions=out.csv", "--clip=0.01,0.99"]
    write(y=np.where(yes, "TRUE", "false"), score=Y + 2 * np.sin(ROW))
    if form == "parquet":
        pd.read_csv("data.csv").assign(y=yes).to_parquet("data.csv")
    elif form == "derived":
        flags += ["--derive=y=score > 2"]
    result = replay(*flags, "--json")
    table = pd.read_csv("out.csv")
    assert table["label"].tolist() == yes.tolist()
    table = table.dropna()
    assert result["log_loss"] == pytest.approx(log_loss(table["label"], table["prediction"]))
    assert f"Its log loss is {result['log_loss']:.4g}." in replay(*flags)


def test_a_derived_target_may_not_change_under_a_saved_state(replay, capsys):
    replay("--derive=y=t>1", "--save=s")
    replay("--derive=y = (t > 1.0); other=x1*2", "--load=s")
    with pytest.raises(SystemExit, match="2"):
        replay("--derive=y=t>2", "--load=s")
    assert "the target 'y' means something else" in capsys.readouterr().err


def test_discarded_codes_are_told_apart_from_errors(replay):
    write(y=np.where(ROW % 50 == 49, -9999, Y), k=["a"] * COUNT)
    result = replay("--json", "--key=k", "--predictions=out.csv")
    pairs = [(row["prediction"], row["label"]) for row in predictions() if row["prediction"]]
    predicted, labels = np.array(pairs, float).T
    misses = np.abs(predicted - labels)
    assert (result["mae"], result["discarded_labels"]) == (pytest.approx(misses.mean()), 4)
    real = pytest.approx(misses[labels != -9999].mean())
    assert (result["real_labels"]["mae"], result["key_errors"]["a"]["mae"]) == (real, real)
    shown = " ".join(replay("--key=k").split())
    assert f"off by {result['real_labels']['mae']:.4g} on average" in shown
    assert (
        f"4 labels that it discarded as wild; counting every label, the "
        f"mean error is {result['mae']:.4g}" in shown
    )


ORDERS = {
    "by series": np.argsort(ROW % 4, kind="stable"),
    "reversed": ROW[::-1],
    "newest first": np.argsort(-(ROW // 4), kind="stable"),
    "shuffled": np.random.default_rng(1).permutation(COUNT),
}


@pytest.mark.parametrize(
    ("order", "form", "flags"),
    [
        ("by series", "csv", ["--key=k", "--label-delay=7d"]),
        ("by series", "parquet", ["--groups=k", "--label-time=due"]),
        ("reversed", "json", ["--key=k", "--horizon=2d"]),
        ("reversed", "csv", ["--categorical=c"]),
        ("newest first", "csv", ["--categorical=k"]),
        ("shuffled", "json", ["--groups=k", "--label-delay=5"]),
    ],
)
def test_the_order_of_a_file_changes_no_figure(replay, monkeypatch, order, form, flags):
    monkeypatch.setattr(file_rows, "_BATCH_CELLS", 150)
    day = ROW // 4 * 86400
    write(t=day, due=day + 10**5, k=ROW % 4 + 8, c=ROW % 3, x1=np.where(ROW == 50, 1e80, X[:, 0]))
    table, runs = pd.read_csv("data.csv").round(6), []
    for places in ROW, ORDERS[order]:
        options = {"orient": "records", "lines": True} if form == "json" else {"index": False}
        getattr(table.iloc[places], f"to_{form}")("other", **options)
        result = replay("--time=t", *flags, "--json", "--predictions=out.csv", file="other")
        runs.append((result, [row | {"row": places[int(row["row"])]} for row in predictions()]))
    (expected, lines), (found, own) = runs
    assert own == lines
    assert (found["models"], found["mae"]) == (expected["models"], pytest.approx(expected["mae"]))


def test_a_pipe_is_sorted_too_and_messages_name_the_files_own_rows():
    write(t=ROW[::-1] * 86400, x1=np.where(ROW == 10, "abc", X[:, 0]))
    flags = ["--time=t", "--no-baseline", "--predictions=out.csv"]
    command = [sys.executable, "-m", "stream_gd", "replay", "-", *MODEL, *flags]
    done = subprocess.run(command, input=Path("data.csv").read_bytes(), capture_output=True)
    assert b"row 10 was rejected" in done.stderr
    assert [int(row["row"]) for row in predictions()] == [row for row in ROW[::-1] if row != 10]


@pytest.mark.parametrize("flag", ["--as-is", "--id=id"])
def test_a_log_of_what_arrived_keeps_its_order(replay, flag):
    write(t=ROW[::-1] * 60, id=ROW % (COUNT - 1))
    replay("--time=t", flag, "--predictions=out.csv")
    assert [int(row["row"]) for row in predictions()] == ROW.tolist()


@pytest.mark.parametrize("flags", [[], ["--key=k"], ["--groups=k"]])
def test_a_file_that_has_its_readings_twice_is_scored_as_if_it_had_them_once(replay, flags):
    write(t=ROW // (2 if flags else 1) * 3600, k=ROW % 2)
    header, *lines = Path("data.csv").read_text().splitlines(True)
    Path("twice.csv").write_text("".join([header, *lines, *lines]))
    once, twice = (replay("--time=t", *flags, "--json", file=f) for f in ("data.csv", "twice.csv"))
    assert (twice["rejected"], twice["mae"]) == (COUNT, pytest.approx(once["mae"]))


@pytest.mark.parametrize("share", [0.5, 0.03])
def test_events_that_share_a_time_and_a_label_by_chance_are_all_kept(replay, share):
    write(t=ROW // 5 * 3600, y=1 * (np.random.default_rng(1).random(COUNT) < share))
    assert replay("--time=t", "--json")["rejected"] == 0


def test_it_says_when_most_rows_are_not_learned(capsys):
    write(y=np.where(ROW % 4, "", Y))
    main(["replay", "data.csv", *MODEL, "--no-baseline", "--report=out.html"])
    sentence = "75% of the events were not learned: they have no target 'y'."
    assert sentence in capsys.readouterr().err
    assert sentence in Path("out.html").read_text("utf-8")


def test_a_model_of_lags_alone_can_wait_for_its_labels(capsys):
    flags = ["--target=y", "--lags=1", "--label-delay=3", "--no-baseline", "--json"]
    main(["replay", "data.csv", *flags])
    assert json.loads(capsys.readouterr().out)["scored"] > COUNT - 30


def test_a_ragged_row_is_rejected_even_when_only_lags_are_inputs(replay):
    Path("data.csv").write_text(Path("data.csv").read_text() + "1,2\n")
    assert replay("--features=", "--lags=1", "--json")["rejected"] == 1


def test_keys_stay_text_everywhere(replay):
    keys = ["=1+1", "[bold]a\x1b[2J", "</script><b>", 'a,"b"', "-7"]
    write(k=keys * (COUNT // 5))
    shown = replay("--key=k", "--predictions=out.csv", "--report=out.html")
    assert "[bold]a\\x1b[2J" in shown
    assert [row["model"] for row in predictions()[:5]] == ["'=1+1", *keys[1:]]
    assert "</script><b>" not in Path("out.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "sentence"),
    [
        (["--window=6h"], "--time"),
        (["--label-delay=1d"], "--time"),
        (["--label-time=t"], "--time"),
        (["--key=@key"], "name the column"),
        (["--features=x11"], "did you mean 'x1'?"),
        (["--window=10,soon"], "(got 'soon')"),
        (["--window=10,20", "--predictions=out.csv"], "a single --window"),
        (["--predictions=./data.csv"], "would overwrite the file being replayed"),
        (["--predictions=out.csv", "--report=out.csv"], "would overwrite --predictions"),
        (["--window=10,20", "--save=s"], "a single --window"),
        (["--save=data.csv"], "would overwrite the file being replayed"),
        (["--load=out.csv", "--predictions=out.csv"], "would overwrite the state file"),
        (["--report=nowhere/out.html"], "a folder that exists"),
        (["--predictions=out.csv", "--categorical=z"], "no column 'z'"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(replay, capsys, arguments, sentence):
    with pytest.raises(SystemExit, match="2"):
        replay(*arguments)
    assert sentence in capsys.readouterr().err
    assert not Path("out.csv").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x1,x2,y\n1,2,\n", "no row has a value for 'y'"),
        ("x1,x2,y\n1,two,3\n", "every row was rejected, the first because field 'x2' is 'two'"),
        ("x1,x2,y\n1,,3\n,2,3\n", "they lack a feature or a lag."),
        ('{"x1": 1, "X2": 2, "y": 3}\n', "no row has a value for 'x2'; did you mean 'X2'?"),
    ],
)
def test_learning_nothing_is_a_failure_that_says_why(replay, capsys, text, cause):
    Path("other").write_text(text)
    with pytest.raises(SystemExit, match="1"):
        replay(file="other")
    assert f"was learned: {cause}" in capsys.readouterr().err


@pytest.mark.parametrize("cells", [150, 10**6])
def test_a_reports_points_are_evenly_spaced_however_the_file_is_read(replay, monkeypatch, cells):
    monkeypatch.setattr(file_rows, "_BATCH_CELLS", cells)
    monkeypatch.setattr(timeline, "_MOST_POINTS", 20)
    replay("--report=out.html")
    rows = ",".join(map(str, [*range(16, COUNT, 16), COUNT]))
    assert f'"values":[{rows}]' in Path("out.html").read_text("utf-8")
