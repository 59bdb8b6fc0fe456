"""The stages, and the order that they run in, for streams, questions and single events alike."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from stream_gd.learning.correction.explaining import contributions_of
from stream_gd.learning.correction.loop import Corrected, correct
from stream_gd.learning.correction.tables import Corrections, blank_corrected
from stream_gd.learning.events import Floats, Records
from stream_gd.learning.fit.amending import advance_and_amend
from stream_gd.learning.fit.loop import advance
from stream_gd.learning.fit.records import Fitted, Models
from stream_gd.learning.fit.tables import Fits
from stream_gd.learning.forecast.loop import FIRST_QUANTILE, UNPLANNED, Tracks, forecast
from stream_gd.learning.forecast.tables import Forecasts
from stream_gd.learning.inputs.columns import Columns
from stream_gd.learning.inputs.outlooks import Outlooks
from stream_gd.learning.inputs.planner import Plan
from stream_gd.learning.inputs.steps import Action, Steps
from stream_gd.learning.kernels.compiled import kernel
from stream_gd.learning.results import SURPRISING, Results, Tally, Trace
from stream_gd.learning.spread.loop import Scored, Scorers, score
from stream_gd.learning.spread.records import ErrorTotals
from stream_gd.learning.spread.tables import Spreads
from stream_gd.learning.storage.tables import Store


class Outputs(NamedTuple):
    fitted: Fitted
    corrected: Corrected
    scored: Scored


@kernel
def run(
    fits: Models | None,
    amending: Models | None,
    correctors: Any,
    scorers: Scorers | None,
    steps: Steps,
    outputs: Outputs,
    asking: bool,
) -> None:
    """Each stage goes through all the steps, and never depends on a later one.

    Numba drops the branch for an argument that is None, and so need not compile it.
    """
    if fits is not None:
        # For a literal 0, Numba would compile the whole loop a second time.
        reached = advance(fits, steps, outputs.fitted, np.int64(0))  # type: ignore[arg-type]
        if amending is not None and reached < len(steps.actions):
            advance_and_amend(amending, steps, outputs.fitted, reached)
    if correctors is not None:
        correct(correctors, steps, outputs.fitted, outputs.corrected, asking)
    if scorers is not None:
        score(scorers, steps, outputs.fitted, outputs.corrected, outputs.scored)


def run_with_forecasts(
    arrays: tuple[Models, Any, Scorers],
    tracks: Tracks,
    steps: Steps,
    outlooks: Outlooks,
    outputs: Outputs,
    paths: Floats,
    asking: bool,
) -> None:
    """Under a horizon the forecast builds on the correction, and otherwise the other way round."""
    fits, correctors, scorers = arrays
    fitted, corrected, scored = outputs
    run(fits, fits, None, None, steps, outputs, asking)
    if tracks.totals.step:
        correct(correctors, steps, fitted, corrected, asking)
        forecast(tracks, outlooks, fitted, corrected, paths, asking)
        scored.quantiles[outlooks.lasts] = paths[:, -1, FIRST_QUANTILE:]
    else:
        forecast(tracks, outlooks, fitted, corrected, paths, asking)
        correct(correctors, steps, fitted, corrected, asking)
    score(scorers, steps, fitted, corrected, scored)


class Stages:
    def __init__(self, store: Store, columns: Columns, pooled: bool = False) -> None:
        self.store = store
        self.fits = Fits(store, columns, pooled)
        self.corrections = Corrections(store, columns) if columns.settings.corrects else None
        self.forecasts = Forecasts(store, columns.settings) if columns.settings.forecasts else None
        self.spreads = Spreads(store, columns)
        self._gathered_at = -1

    @property
    def columns(self) -> Columns:
        return self.fits.columns

    def arrays(self) -> tuple[Models, Any, Scorers]:
        """Good until a table grows. To gather them costs as much as a small batch."""
        if self._gathered_at != self.store.moves:
            correctors = self.corrections and self.corrections.arrays(self.columns)
            self._arrays = self.fits.arrays(), correctors, self.spreads.arrays()
            self._tracks: Any = self.forecasts and self.forecasts.arrays()
            self._gathered_at = self.store.moves
        return self._arrays

    def blank(self, steps: int, explain: bool = False) -> Outputs:
        corrections = self.corrections
        corrected = corrections.blank(steps, explain) if corrections else blank_corrected(steps)
        return Outputs(self.fits.blank_fitted(steps), corrected, self.spreads.blank(steps))

    def take(
        self, plan: Plan, trace: bool = False, asking: bool = False, explain: bool = False
    ) -> tuple[Results, Records | None]:
        """By step, without the outcomes' tally; and under a horizon, the path of each outlook.

        When `asking`, the steps have no labels.
        """
        parts = () if asking else (self.corrections, self.forecasts)
        pools = [pool for part in parts if part for pool in part.pools]
        steps, outlooks, paths = self.fits.prepare(plan.steps), plan.outlooks, None
        outputs = self.blank(len(steps.actions), explain)
        for pool in pools:
            pool.prepare(len(steps.actions))
        fits, correctors, scorers = arrays = self.arrays()
        if self.forecasts and outlooks:
            paths = self.forecasts.blank(len(outlooks.lasts))
            run_with_forecasts(arrays, self._tracks, steps, outlooks, outputs, paths, asking)
            self.store["series"].touch(self._tracks.events["series"][outlooks.steps.entries])
        else:
            run(fits, fits, correctors, scorers, steps, outputs, asking)
        self.fits.rows.use(self.fits.stock.issued)
        for pool in pools:
            pool.finish()
        used = {"key": steps.slots, "series": steps.series, "level": steps.groups}
        for table, entries in (used | {"cell": outputs.corrected.cells}).items():
            self.store[table].touch(entries)
        results, settings = self._results(steps, outputs, trace, explain), self.columns.settings
        if not (self.forecasts and outlooks and paths is not None):
            return results, None
        if not (settings.step or settings.planned or outlooks.repeats_latest):
            return results, None
        if settings.clip:
            limits: Any = outputs.fitted.label_ranges[outlooks.lasts].T[..., None]
            low, high = limits if settings.clip == "auto" else settings.clip
            for column in {*range(paths.shape[2])} - {UNPLANNED}:
                paths[..., column] = paths[..., column].clip(low, high)
        return results, self.forecasts.named(paths, outlooks.times[:, 1:])

    def _results(self, steps: Steps, outputs: Outputs, trace: bool, explain: bool) -> Results:
        (fitted, corrected, scored), corrections = outputs, self.corrections
        answers, contributions = scored.answers, None
        if explain:
            signals = corrections.signals if corrections else ()
            contributions = contributions_of(self.fits, steps, fitted, signals, corrected, answers)
        settings, count = self.columns.settings, len(self.columns)
        levels, answers_event = settings.quantiles, steps.answers
        has_row = answers_event | (steps.actions == Action.LEARN_KEPT.value)
        columns = np.where(has_row[:, None], fitted.columns[:, :count], 0) if trace else None
        predictions = answers["prediction"].copy()
        return Results(
            outcomes=fitted.outcomes,
            answered=answers_event,
            statuses=fitted.statuses,
            predictions=predictions,
            met=predictions,
            fits=answers["fit"].copy(),
            labels=steps.labels if has_row.all() else np.where(has_row, steps.labels, np.nan),
            imputed=fitted.imputed,
            extrapolated=fitted.extrapolated,
            slots=steps.slots,
            fresh=steps.fresh,
            surprises=scored.surprises,
            changes=scored.changes,
            rejections={},
            tally=self._collect_totals(scored),
            names=self.columns.names,
            lower=answers["lower"].copy() if settings.interval else None,
            upper=answers["upper"].copy() if settings.interval else None,
            quantiles=scored.quantiles.take(list(map(self.spreads.levels.index, levels)), 1)
            if levels
            else None,
            quantile_levels=levels,
            weights=fitted.weights[:, :count] if settings.emit_weights else None,
            trace=None if columns is None else Trace(columns[:, 1:], steps.tickets, columns[:, 0]),
            corrections=answers["prediction"] - answers["fit"] if corrections else None,
            stale=corrected.stale if corrections else None,
            contributions=contributions,
            forecast_times=steps.times if settings.horizon else None,
        )

    def _collect_totals(self, scored: Scored) -> Tally:
        totals = self.spreads.totals
        tally = Tally(**dict(zip(ErrorTotals.__annotations__, totals.item(), strict=True)))
        np.asarray(totals)[()] = 0
        surprises = int(np.count_nonzero(scored.surprises >= SURPRISING))
        tally.incidents += Counter(surprise=surprises, lasting_change=int(scored.changes.sum()))
        self.fits.collect(tally)
        if self.forecasts:
            self.forecasts.collect(tally.incidents)
        return tally
