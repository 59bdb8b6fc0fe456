"""`stream-gd replay`."""

import sys
from contextlib import ExitStack, closing, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from stream_gd.cli.command import command
from stream_gd.cli.main import printable, warn
from stream_gd.cli.progress import above_the_bar, progress_bar
from stream_gd.cli.startup import on_compiling, quick_imports
from stream_gd.config.baseline import BaselineSettings
from stream_gd.config.files import FileSettings
from stream_gd.config.model import ModelSettings
from stream_gd.config.replay import ReplaySettings
from stream_gd.errors import SettingError, StreamGdError
from stream_gd.formats.files.source import FilePath, OutOfOrderError, rereadable

if TYPE_CHECKING:
    from stream_gd.backtest.engine import Backtest
    from stream_gd.backtest.experiment import Experiment
    from stream_gd.backtest.result import ReplayResult


@command(compare="window")
def replay(
    file: str,
    models: list[ModelSettings],
    options: ReplaySettings,
    baseline: BaselineSettings,
    reading: FileSettings,
) -> None:
    """Run the learner over a file, with no Kafka.

    FILE is CSV, JSON Lines or Parquet, perhaps gzipped, or - for standard input. Each row is
    predicted and then learned, as in the service. --window 100,1000,auto compares windows.
    """
    from stream_gd.backtest.experiment import make_experiment

    experiment = make_experiment(file, models, options)
    with quick_imports():
        backtest, result = _in_time_order(file, reading, experiment, baseline)

    if options.save and result.learned:
        from stream_gd.formats.state_file import write_state

        write_state(options.save, backtest.state())
    for warning in result.warnings():  # first, since they may explain all that follows
        warn(warning)
    if options.as_json:
        import msgspec

        click.echo(msgspec.json.format(msgspec.json.encode(result.as_json())), nl=False)
        click.echo()  # apart, or hundreds of megabytes might be copied for it
    elif result.learned:
        _print_cards(result)
    if not result.learned:
        raise StreamGdError(result.why_nothing_was_learned())
    if options.report and backtest.timeline:
        from stream_gd.backtest.report import render_report

        name = "standard input" if file == "-" else printable(Path(file).name)
        with _create("--report", options.report) as page:
            page.write(render_report(name, result, backtest.timeline).encode())


def _in_time_order(
    file: str, reading: FileSettings, experiment: "Experiment", baseline: BaselineSettings
) -> tuple["Backtest", "ReplayResult"]:
    written = filter(None, (experiment.options.predictions, experiment.options.forecasts))
    may_sort = reading.orders_by_time(experiment.model)
    with rereadable(file) if may_sort else nullcontext(file) as path:
        # What has gone down a pipe could not be taken back.
        if not any(each.exists() and not each.is_file() for each in written):
            with suppress(OutOfOrderError):
                return _backtest(path, reading, experiment, baseline, sort=False)
        return _backtest(path, reading, experiment, baseline, sort=True)


def _backtest(
    path: FilePath,
    reading: FileSettings,
    experiment: "Experiment",
    baseline: BaselineSettings,
    sort: bool,
) -> tuple["Backtest", "ReplayResult"]:
    from stream_gd.baseline.child import Child
    from stream_gd.baseline.river_setup import RiverSetup

    model, options = experiment.model, experiment.options
    # River, the file and the learner each take about a second to load, so they load side by side.
    with ExitStack() as stack:
        river = comparison = writer = forecasts = None
        if baseline.baseline:
            river = Child(
                "stream_gd.baseline.river_models:RiverModels", RiverSetup.of(model, baseline)
            )
            stack.enter_context(closing(river))
        from stream_gd.backtest.rows import RowReader

        reader = stack.enter_context(RowReader(path, reading, model, options.label_time, sort))
        advance = stack.enter_context(progress_bar("Replaying"))
        from stream_gd.backtest.engine import Backtest
        from stream_gd.backtest.predictions import ForecastWriter, PredictionWriter
        from stream_gd.backtest.result import ReplayResult
        from stream_gd.backtest.stretches import Stretches
        from stream_gd.formats.state_file import read_state

        stack.enter_context(on_compiling(above_the_bar if sys.stderr.isatty() else None))
        if river:
            comparison = Stretches(experiment.learned_by, river, options.compare_rows)
            stack.enter_context(closing(comparison))
        state = read_state(options.load) if options.load else None
        backtest = Backtest(experiment, comparison, state)
        if options.predictions:
            output = stack.enter_context(_create("--predictions", options.predictions))
            writer = PredictionWriter(output, model)
        if options.forecasts:
            output = stack.enter_context(_create("--forecasts", options.forecasts))
            forecasts = ForecastWriter(output, model)
        backtest.run(reader, writer, forecasts, advance)
        return backtest, ReplayResult.of(backtest, baseline)


def _create(flag: str, path: Path) -> BinaryIO:
    try:
        return path.open("wb")
    except OSError as error:
        raise SettingError(f"{flag} {path} cannot be written: {error.strerror}") from None


def _print_cards(result: "ReplayResult") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from stream_gd.backtest.conclusions import replay_cards

    # A number must never be cut short to fit, so a pipe gets all the width it needs.
    width = None if sys.stdout.isatty() else 200
    console = Console(markup=False, highlight=False, emoji=False, width=width)
    prose = min(console.width, 100)
    console.print(result.counts())
    for card in replay_cards(result):
        console.print(f"\n{printable(card.question)}", style="bold")
        console.print(printable(card.answer), width=prose)
        if card.table:
            columns = [
                Column(printable(name), justify="right" if at else "left", overflow="fold")
                for at, name in enumerate(card.table.header)
            ]
            table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
            for row in card.table.rows:
                table.add_row(*map(printable, row))
            console.print(table)
        if card.note:
            console.print(printable(card.note), style="dim", width=prose)
