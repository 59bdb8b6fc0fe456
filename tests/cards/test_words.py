from fractions import Fraction

import numpy as np
import pytest

from stream_gd.baseline.scores import Errors, Scores
from stream_gd.cards.accuracy import accuracy_card, relative
from stream_gd.cards.card import number
from stream_gd.config.model import ModelSettings


@pytest.mark.parametrize(
    ("error", "other", "words"),
    [
        (0, 0, "about the same as"),
        (1.005, 1, "about the same as"),
        (3, 4, "25% lower than"),
        (1, 1e9, "over 99% lower than"),
        (5, 4, "25% higher than"),
        (10, 4, "2.5 times"),
        (1, 0, "far higher than"),
    ],
)
def test_two_errors_are_compared_in_words(error, other, words):
    assert relative(error, other) == words


@pytest.mark.parametrize(
    ("river", "last_label", "settings", "advice"),
    [
        (3, 3, {}, None),
        (1, 3, {}, "--window auto"),
        (1, 3, {"window": "auto"}, None),
        (1, 3, {"learning_rate": 0.01}, "--learning-rate auto"),
        (3, 1, {}, "--lags 2"),
        (3, 1, {"correction": False}, "it without --no-correction"),
        (3, 3, {"time": None}, "--time"),
    ],
)
def test_advice_is_given_only_when_behind_and_not_yet_taken(river, last_label, settings, advice):
    means = {"stream_gd": 2, "river": river, "last_label": last_label}
    errors = {name: Errors(Fraction(each)) for name, each in means.items()}
    scores = Scores(scored=1, errors=errors, not_yes_or_no=1)
    answer = accuracy_card(
        ModelSettings(**{"target": "y", "features": "x", "time": "t"} | settings), scores
    ).answer
    assert f"try {advice}" in answer.lower() if advice else "try" not in answer.lower()


def card_of(labels, **predictions):
    given = {name: np.resize(each, len(labels)) for name, each in predictions.items()}
    scores = Scores.of(np.array(labels, float), given)
    return accuracy_card(ModelSettings(target="y", features="x", time="t"), scores)


def test_the_mean_of_rare_sales_is_not_told_to_follow_the_last_label():
    assert card_of([0, 0, 0, 8], stream_gd=2.5, last_label=0.0).answer == (
        "Its mean error, 3.25, is 62% higher than that of the best simple rival, the last label. "
        "Its RMSE, 3.5, is 12% lower than that of the last label. The two disagree: RMSE rewards "
        "the expected value, which is what it predicts, and the mean error rewards the median, "
        "which --quantiles 0.5 gives. Its predictions add up to 10, and the labels to 8: 25.0% too "
        "high."
    )


def test_a_win_by_the_mean_error_does_not_hide_a_loss_by_rmse():
    answer = card_of([0, 0, 0, 8], stream_gd=0.0, river=2.0, last_label=9.0).answer
    assert "RMSE, 4, is 15% higher than that of River. The two disagree" in answer
    assert "disagree" not in card_of([0, 0, 0, 8], stream_gd=1.0, last_label=9.0).answer


def test_totals_that_cancel_out_get_no_percentage():
    assert card_of([-5, 6], stream_gd=1.0).answer.endswith("add up to 2, and the labels to 1.")


def test_yes_or_no_is_headed_by_log_loss():
    rivals = {"river": 0.0, "last_label": 1.0, "river_logistic": 0.5, "base_rate": 0.9}
    card = card_of([0, 1], stream_gd=[0.2, 0.8], **rivals)
    assert card.answer.startswith(
        "Its log loss, 0.2231, is 68% lower than that of the best simple rival, River's logistic"
    )
    assert [row[:2] for row in (card.table.header, *card.table.rows)] == [
        ["", "Log loss"],
        ["stream-gd", "0.2231"],
        ["River's logistic regression", "0.6931"],
        ["Base rate", "1.204"],
    ]


def test_numbers_are_short_and_whole():
    values = [None, -0.0, 0.123456, 1551.2, 1e9, 2.5e-7, 1e100]
    assert list(map(number, values)) == ["-", "0", "0.1235", "1,551", "1e9", "2.5e-7", "1e100"]
