"""What the demo shows: a live screen on a terminal, and a line a second anywhere else."""

import time
from collections import deque
from typing import NamedTuple, Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from stream_gd.baseline.scores import Scores
from stream_gd.cards.accuracy import titles, verdict
from stream_gd.cli.demo_chart import line_chart
from stream_gd.config.model import ModelSettings
from stream_gd.formats import synthetic
from stream_gd.learning.document import ModelDocument
from stream_gd.service.status.worker_status import WorkerStatus

_COLOURS = ("yellow", "cyan", "magenta", "green", "blue", "red")
_RECENT_FRAMES = 15
_STARTING = "Starting. The very first run also compiles the learner, so it waits longer."


class Frame(NamedTuple):
    events: int
    document: ModelDocument
    scores: Scores | None

    @property
    def weights(self) -> dict[str, float]:
        return {"intercept": self.document.intercept, **self.document.weights}

    @property
    def best(self) -> dict[str, float | None]:
        optimal = self.document.optimal
        return {"intercept": optimal.intercept, **optimal.weights} if optimal else {}


class DemoView:
    def __init__(self, model: ModelSettings, where: str) -> None:
        self._model, self._where = model, where
        self._url = ""
        self._frames: deque[Frame] = deque(maxlen=600)
        self._printed = 0.0
        self._console = console = Console(markup=False, highlight=False, emoji=False)
        drawn = console.is_interactive and not console.options.ascii_only
        self._live = Live(Spinner("dots", Text(_STARTING)), console=console) if drawn else None

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        else:
            self._print(_STARTING)
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            if not self._frames:
                self._live.update("")
            self._live.stop()
        elif self._frames:
            self._print(f"Finished: {self._line()}. {self._verdict()}".strip())

    def announce(self, url: str) -> None:
        self._url = url
        if not self._live:
            self._print(f"Learning {self._model.target} from a changing stream on {self._where}.")
            self._print(self._caption())
            for name, link in self._links().items():
                self._print(f"{name}: {link}")

    def show(self, status: WorkerStatus) -> None:
        keys = status.models.keys(0, 1)
        document = status.models.document(keys[0]) if keys else None
        events = status.totals.tally.outcomes.total()
        if document and events:
            self._frames.append(Frame(events, document, status.baseline))
        trouble = status.diagnosis or (None if status.phase == "active" else status.detail)
        if self._live and self._frames:
            self._live.update(self._screen(trouble))
        elif self._live and trouble:
            self._live.update(Spinner("dots", Text(trouble[0].upper() + trouble[1:])))
        elif self._frames and time.monotonic() - self._printed >= 1:
            self._printed = time.monotonic()
            self._print(self._line())

    def _print(self, line: str) -> None:
        self._console.print(line, soft_wrap=True)

    def _caption(self) -> str:
        if (rate := self._model.learning_rate) != "auto":
            return (
                f"This is the textbook descent at a fixed rate of {rate:g}, not the default model."
            )
        return "The true weights jump every 6,000 events. Watch the model follow them."

    def _verdict(self) -> str:
        scores = self._frames[-1].scores
        return verdict(scores) if scores and scores.scored else ""

    def _links(self) -> dict[str, str]:
        key = "?model=north" if self._model.key else ""
        event = '{"x1":1,"x2":0,"x3":2' + (',"site":"north"}' if key else "}")
        return {
            "Live page": f"{self._url}/",
            "Model": f"{self._url}/weights{key}",
            "Metrics": f"{self._url}/metrics",
            "Predict": f"curl {self._url}/predict -d '{event}'",
        }

    def _errors(self, frames: int | None = None) -> dict[str, float]:
        """Mean absolute errors, over the last few frames or since the start."""
        now = self._frames[-1].scores
        then = self._frames[-frames].scores if frames and len(self._frames) > frames else None
        if now is None:
            return {}
        shown = titles(now).items()
        errors = {
            title: now.mean_since(then or Scores(), name, "absolute") for name, title in shown
        }
        return {title: error for title, error in errors.items() if error is not None}

    def _line(self) -> str:
        frame = self._frames[-1]
        document = frame.document
        state = "converged" if document.converged else document.status
        weights = " ".join(f"{name}={value:.3f}" for name, value in frame.weights.items())
        errors = ", ".join(f"{name} {error:.3g}" for name, error in self._errors().items())
        return (
            f"{frame.events:,} events | {state} | weights {weights} | "
            f"loss {_number(document.loss)} (best {_number(document.optimal_loss)})"
            + (f" | mean error {errors}" if errors else "")
        )

    def _screen(self, trouble: str | None) -> RenderableType:
        frame, width = self._frames[-1], min(self._console.width, 120)
        document = frame.document
        colours = dict(zip(frame.weights, _COLOURS, strict=False))
        title = Text.assemble(
            ("stream-gd", "bold"),
            f"  {frame.events:,} events on {self._where}  ",
            (f"model {document.model}  " if self._model.key else ""),
            ("Ctrl-C stops", "dim"),
        )
        caption = Text(self._caption(), "dim")
        links = Table.grid(padding=(0, 2))
        for name, link in self._links().items():
            links.add_row(Text(f" {name}", "dim"), link)
        figures = Table.grid(padding=(0, 4))
        figures.add_row(self._weights(colours), self._fit())
        other_lines = 14 + max(len(colours), 5)
        height = min(16, max(4, self._console.height - other_lines))
        return Group(
            title,
            Text(trouble, "bold red") if trouble else caption,
            self._chart(colours, width, height),
            "",
            figures,
            Padding(Text(self._verdict(), "bold"), (0, 1)),
            links,
        )

    def _chart(self, colours: dict[str, str], width: int, height: int) -> Text:
        history = [frame.weights for frame in self._frames]
        lines = {
            colour: [weights.get(name, 0.0) for weights in history]
            for name, colour in colours.items()
        }
        # The scale includes where the weights are heading, so that it holds still as they descend.
        goals = [self._frames[-1].best.get(name) or 0.0 for name in colours]
        values = [*goals, *(point for line in lines.values() for point in line[-2 * width :])]
        return line_chart(lines, min(values) // 1, max(values) // 1 + 1, width, height)

    def _weights(self, colours: dict[str, str]) -> Table:
        frame, model = self._frames[-1], self._model
        truth: dict[str, float] = {}
        if model.target == synthetic.TARGET and set(model.features) >= set(synthetic.FEATURES):
            names = ("intercept", *synthetic.FEATURES)
            truth = dict(zip(names, synthetic.true_weights(frame.events - 1), strict=True))
        table = _table("weight", "now", "best fit", "true")
        for name, colour in colours.items():
            now, *others = (_number(each.get(name)) for each in (frame.weights, frame.best, truth))
            table.add_row(Text(name, colour), Text(now, "bold"), *others)
        return table

    def _fit(self) -> RenderableType:
        document = self._frames[-1].document
        state = Text("converged" if document.converged else "", "green")
        if document.status != "ready":
            state = Text(document.status.replace("_", " "), "red")
        loss = f"loss {_number(document.loss)}, best {_number(document.optimal_loss)} "
        table = _table("mean error", "last 3 s", "overall")
        recent = self._errors(_RECENT_FRAMES)
        for name, error in self._errors().items():
            table.add_row(name, _number(recent.get(name)), _number(error))
        return Group(*([table] if table.rows else []), Text.assemble(" ", loss, state))


def _table(first: str, *numbers: str) -> Table:
    table = Table(first, box=None, header_style="dim")
    for title in numbers:
        table.add_column(title, justify="right", min_width=7)
    return table


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" if abs(value) < 1e5 else f"{value:.2e}"
