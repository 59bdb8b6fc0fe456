"""What a replay is to do, checked before any work starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from stream_gd.config.fields import KAFKA_KEY
from stream_gd.config.model import ModelSettings
from stream_gd.config.replay import ReplaySettings
from stream_gd.config.values import format_span
from stream_gd.errors import SettingError

MAX_WINDOWS = 12


@dataclass(frozen=True)
class Experiment:
    model: ModelSettings
    """With the first window. This is what the file is read by."""
    learned_by: dict[str, ModelSettings]
    """The learners' settings, by window."""
    options: ReplaySettings

    @property
    def delays_labels(self) -> bool:
        return bool(self.options.label_delay or self.options.label_time)


def make_experiment(
    path: str, models: Sequence[ModelSettings], replay: ReplaySettings
) -> Experiment:
    model, delay = models[0], replay.label_delay
    if model.key == KAFKA_KEY:
        raise SettingError(f"--key {KAFKA_KEY} means Kafka's key; for a file, name the column")
    if not model.time and (isinstance(delay, timedelta) or any(each.uses_time for each in models)):
        raise SettingError("a duration needs each row's time, so name its column with --time")
    if replay.label_time and (delay or not model.time):
        raise SettingError("--label-time needs each row's own --time, and no --label-delay")
    if replay.forecasts and not model.horizon:
        raise SettingError("--forecasts needs --horizon")
    if len(models) > MAX_WINDOWS:
        raise SettingError(f"--window can compare at most {MAX_WINDOWS} windows")
    for name in "predictions", "forecasts", "save":
        if len(models) > 1 and getattr(replay, name):
            raise SettingError(f"--{name} needs a single --window")
    _check_outputs(path, replay)
    if delay or replay.label_time:
        models = [_able_to_wait(each, delay) for each in models]
    learned_by = {str(format_span(each.window)): each for each in models}
    return Experiment(model, learned_by, replay)


def _able_to_wait(model: ModelSettings, delay: int | timedelta | None) -> ModelSettings:
    """Limits that the user set are kept, to show their effect. The defaults make way."""
    if model.id and not model.features + model.categorical:
        raise SettingError(
            "with no --features, --id makes every labelled row a label: leave it out"
        )
    roomy: dict[str, object] = {"id": "row", "label_timeout": timedelta(days=36_500)}
    if isinstance(delay, int):
        roomy["max_pending"] = max(model.max_pending, delay + 1)
    unset = {name: value for name, value in roomy.items() if name not in model.model_fields_set}
    return model.model_copy(update=unset)


def _check_outputs(path: str, replay: ReplaySettings) -> None:
    taken = {_identity(Path("/dev/stdin" if path == "-" else path)): "the file being replayed"}
    if replay.load:
        taken.setdefault(_identity(replay.load), "--save")  # which alone may replace it
    outputs = {
        "--save": replay.save,
        "--predictions": replay.predictions,
        "--forecasts": replay.forecasts,
        "--report": replay.report,
    }
    for flag, output in outputs.items():
        if output and taken.setdefault(_identity(output), flag) != flag:
            other = taken[_identity(output)].replace("--save", "the state file")
            raise SettingError(f"{flag} would overwrite {other}")
        if output and (output.is_dir() or not output.parent.is_dir()):
            raise SettingError(f"{flag} must name a file in a folder that exists (got '{output}')")


def _identity(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return path.absolute()
    return status.st_dev, status.st_ino
