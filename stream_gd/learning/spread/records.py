"""What the spread's kernels work on."""


class Bounds:
    lower: int  # the places of the interval's levels, which are the same if there is none
    upper: int
    clip_to_labels: bool
    clip_low: float
    clip_high: float
    corrects: bool
    takes_forecasts: bool


class Answer:
    """What an event was told. NaN means nothing."""

    prediction: float
    fit: float
    estimate: float  # before it was calibrated
    scale: float  # the size of error that its quantiles went by
    floor: float
    lower: float
    upper: float
    expected: float  # the size of error, once there have been enough labels to go by
    echo: float  # see `Noise`


class Noise:
    """The sizes of a model's published errors."""

    scored: int
    whole: int  # labels in a row that were whole numbers
    mean_label: float
    spread: float  # of the labels
    slow: float  # these four are divided by the factors of each event's cells and band
    fast: float
    last_size: float
    run_size: float  # the smaller of the last two
    echo: float  # of a surprising label, which the next prediction builds on
    recent_error: float
    usual_error: float
    recent_fit_error: float
    usual_fit_error: float
    recent_correction: float
    evidence: float  # of a lasting change
    began_with_surprise: bool
    reported: bool


class ErrorTotals:
    """Since they were last collected. The names are those of `Tally`."""

    scored: int
    absolute_error: float
    squared_error: float
    intervals_scored: int
    intervals_covered: int
    yes_or_no: int
    log_loss: float
