"""Writes dashboards/stream-gd.json with Grafana's SDK: python deploy/grafana/dashboard.py

The queries hold for any number of workers. Counters are summed. A model's gauges are averaged,
because with `--scale pooled` every worker reports the same model.
"""

import itertools
from pathlib import Path

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    timeseries,
)
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import (
    BigValueColorMode,
    DataSourceRef,
    LegendDisplayMode,
    LegendPlacement,
    ScaleDistribution,
    SortOrder,
    TooltipDisplayMode,
    VisibilityMode,
    VizOrientation,
)
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    FieldColorModeId,
    VariableOption,
    VariableRefresh,
)

SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
Panel = timeseries.Panel | stat.Panel | bargauge.Panel


def select(metric: str, *matchers: str) -> str:
    labels = ", ".join(['job="$job"', *matchers])
    return f"stream_gd_{metric}{{{labels}}}"


def per_model(metric: str, by: str = "model") -> str:
    chosen = select(metric, 'model=~"$model"')
    return f"avg by ({by}) ({chosen})"


def rate(metric: str, *matchers: str, by: str = "job", over: str = "$__rate_interval") -> str:
    return f"sum by ({by}) (rate({select(metric + '_total', *matchers)}[{over}]))"


def mean_error(kind: str, learner: str, over: str = "$__rate_interval") -> str:
    chosen = f'learner="{learner}"'
    return f"{rate(kind + '_error', chosen, over=over)} / {rate('scored', chosen, over=over)}"


def query(index: int, legend: str, expr: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(chr(ord("A") + index)).legend_format(legend).expr(expr)


def chart(
    title: str, unit: str, about: str, lines: dict[str, str], span: int = 8, log: bool = False
) -> Panel:
    legend = common.VizLegendOptions().show_legend(True).calcs(["lastNotNull"])
    panel = (
        timeseries.Panel()
        .targets([query(index, *line).range() for index, line in enumerate(lines.items())])
        .legend(legend.display_mode(LegendDisplayMode.LIST).placement(LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(TooltipDisplayMode.MULTI).sort(SortOrder.NONE))
        .show_points(VisibilityMode.NEVER)
        .line_width(2)
    )
    if log:
        scale = common.ScaleDistributionConfig().type(ScaleDistribution.LOG).log(10)
        panel.scale_distribution(scale)
    return panel.title(title).description(about).unit(unit).span(span).height(8)


def figure(title: str, unit: str, about: str, expr: str, span: int = 6) -> Panel:
    panel = (
        stat.Panel()
        .with_target(query(0, title, expr).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .color_mode(BigValueColorMode.NONE)
    )
    return panel.title(title).description(about).unit(unit).span(span).height(4)


def bars(title: str, about: str, legend: str, expr: str, span: int, upright: bool = False) -> Panel:
    panel = (
        bargauge.Panel()
        .with_target(query(0, legend, expr).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .orientation(VizOrientation.VERTICAL if upright else VizOrientation.HORIZONTAL)
        .color_scheme(dashboard.FieldColor().mode(FieldColorModeId.FIXED).fixed_color("blue"))
    )
    return panel.title(title).description(about).unit("short").span(span).height(8)


def convergence() -> list[Panel]:
    return [
        chart(
            "Loss against optimal loss",
            "short",
            "Half the mean squared error over the window, in the target's units squared. The "
            "lines meet when the weights are the window's best fit.",
            {"{{model}}": per_model("loss"), "{{model}} optimal": per_model("optimal_loss")},
            span=10,
            log=True,
        ),
        chart(
            "Gradient norm",
            "sci",
            "The length of the loss's gradient. It falls towards rounding error as the descent "
            "converges, and rises when the data moves.",
            {"{{model}}": per_model("gradient_norm")},
            log=True,
        ),
        chart(
            "Converged",
            "percentunit",
            "The share of the chosen models whose gap to the optimum is negligible, and of all "
            "models whose learning rate overshoots.",
            {
                "converged": f"avg({per_model('converged')})",
                "diverging": f"sum({select('diverging_models')}) / sum({select('models')})",
            },
            span=6,
        ),
    ]


def weights() -> list[Panel]:
    return [
        chart(
            "Weights",
            "short",
            "The change in the prediction for one unit of each feature. Choose models above.",
            {
                "{{feature}} ({{model}})": per_model("weight", by="model, feature"),
                "intercept ({{model}})": per_model("intercept"),
            },
            span=14,
        ),
        chart(
            "R²",
            "percentunit",
            "The share of the target's variance in the window that the model explains.",
            {"{{model}}": per_model("r2")},
            span=5,
        ),
        chart(
            "Rows in the window",
            "short",
            "What each model is fitted to. With --window auto, the length being followed.",
            {"{{model}}": per_model("window_samples")},
            span=5,
        ),
    ]


def comparison() -> list[Panel]:
    ours, river = mean_error("absolute", "stream_gd"), mean_error("absolute", "river")
    overall = {
        learner: rate("absolute_error", f'learner="{learner}"', over="$__range")
        for learner in ("stream_gd", "river", "last_label")
    }
    covered = rate("baseline_events", 'outcome="covered"', over="$__range")
    return [
        figure(
            "River's error ÷ ours",
            "short",
            "Mean absolute errors on the same events, over the time shown. Above 1, we are better.",
            f"{overall['river']} / {overall['stream_gd']}",
            span=8,
        ),
        figure(
            "Last label's error ÷ ours",
            "short",
            "The same against repeating the last label. Above 1, we are better.",
            f"{overall['last_label']} / {overall['stream_gd']}",
            span=8,
        ),
        figure(
            "Events compared",
            "percentunit",
            "Under load the comparison skips stretches, the same ones for every learner.",
            f"{covered} / {rate('baseline_events', over='$__range')}",
            span=8,
        ),
        chart(
            "Mean absolute error on the same events",
            "short",
            "In the target's units. River's line has a gap where it is over ten times ours, so "
            "that an error of 1e9 hides nothing. The ratio above leaves nothing out.",
            {
                "stream-gd": ours,
                "bare fit": mean_error("absolute", "fit"),
                "River": f"({river}) < on (job) (10 * {ours})",
                "last label": mean_error("absolute", "last_label"),
            },
            span=10,
        ),
        chart(
            "Prediction error against the window's",
            "short",
            "Root mean squared error of the published predictions, and of the worst-fitted model "
            "on its own window. A lasting gap is drift: the window is too long.",
            {
                "predictions": f"sqrt({mean_error('squared', 'published')})",
                "window": f"sqrt(2 * max({select('loss')}))",
            },
            log=True,
        ),
        chart(
            "Interval coverage",
            "percentunit",
            "The share of labels that fell within the published bounds. Needs --interval.",
            {
                "covered": f"{rate('intervals_covered')} / {rate('intervals_scored')}",
                "asked for": f"max({select('interval_level')})",
            },
            span=6,
        ),
        chart(
            "Log loss",
            "short",
            "While every label is 0 or 1, judge by this. Lower is better. All but published are "
            "on the same events.",
            {"{{learner}}": f"{rate('log_loss', by='learner')} / {rate('scored', by='learner')}"},
            span=24,
        ),
    ]


def correction() -> list[Panel]:
    return [
        chart(
            "Recent error with and without the correction",
            "short",
            "The mean absolute error of about the last 30 predictions, and of the bare fit's.",
            {"{{model}}": per_model("recent_error"), "{{model}} bare fit": per_model("fit_error")},
            span=12,
        ),
        bars(
            "Largest signals",
            "The typical size of what each adds, in the target's units, over the chosen models.",
            "{{signal}}",
            f"sort_desc(topk(8, {per_model('signal_size', by='signal')}))",
            span=12,
        ),
        bars(
            "Daily profile",
            "The mean label in each hour of the day, over the chosen models. Needs --time.",
            "{{hour}}",
            per_model("hour_mean", by="hour"),
            span=16,
            upright=True,
        ),
        bars(
            "Weekly profile",
            "The mean label on each day of the week, where 1 is Monday. Needs --time.",
            "{{weekday}}",
            per_model("weekday_mean", by="weekday"),
            span=8,
            upright=True,
        ),
    ]


def surprises() -> list[Panel]:
    def count(kind: str) -> str:
        chosen = select("incidents_total", f'kind="{kind}"')
        return f"sum(increase({chosen}[$__rate_interval]))"

    return [
        chart(
            "Surprises and lasting changes",
            "short",
            "Labels missed by 8 or more times the expected error, and changes in how the labels "
            "follow the features. The log and --scores-topic name the keys.",
            {"surprises": count("surprise"), "lasting changes": count("lasting_change")},
            span=10,
        ),
        bars(
            "Worst keys",
            "Recent error over the key's own usual error, among all keys. About 1 is normal.",
            "{{key}}",
            f"sort_desc(topk(10, max by (key) ({select('worst_error_ratio')})))",
            span=8,
        ),
        chart(
            "Not learning",
            "short",
            "1 while events arrive and most are not learned. The live page and /weights say why.",
            {"not learning": f"max({select('not_learning')})"},
            span=6,
        ),
    ]


def health() -> list[Panel]:
    return [
        chart(
            "Events",
            "cps",
            "Committed input events by what became of them.",
            {"{{outcome}}": f"{rate('events', by='outcome')} > 0", "all": rate("events")},
        ),
        chart(
            "Lag",
            "short",
            "Input messages not yet committed, by worker.",
            {"{{instance}}": select("lag")},
        ),
        chart(
            "Rejects by reason",
            "short",
            "Dead letters since the workers started. Their headers give the details.",
            {
                "{{reason}}": f"sum by (reason) ({select('rejected_total')})",
                "all": "sum({})".format(select("events_total", 'outcome="rejected"')),
            },
        ),
        chart(
            "Commits",
            "cps",
            "Transactions by worker. At most one each commit interval, and none while idle.",
            {"{{instance}}": rate("commits", by="instance")},
        ),
        chart(
            "Time per commit",
            "s",
            "How long the broker takes over a transaction, on average.",
            {"mean": f"{rate('commit_seconds')} / {rate('commits')}"},
        ),
        chart(
            "Restores",
            "short",
            "Times that state was read back from Kafka: at a start, a takeover or an abort.",
            {"restores": f"sum({select('restores_total')})"},
        ),
        chart(
            "Workers",
            "short",
            "Those that are running but not learning are standing by or restoring.",
            {
                "running": f"count({select('active')})",
                "ready": f"sum({select('ready')})",
                "learning": f"sum({select('active')})",
            },
            span=6,
        ),
        chart(
            "Models",
            "short",
            "Models held by each worker, and keys evicted at --max-keys since the workers started.",
            {
                "{{instance}}": select("models"),
                "evicted": "sum({})".format(select("incidents_total", 'kind="key_evicted"')),
            },
            span=6,
        ),
        chart(
            "Memory",
            "bytes",
            "The size of each worker's windows and models, which --max-memory limits.",
            {"{{instance}}": select("state_bytes")},
            span=6,
        ),
        chart(
            "Staleness",
            "s",
            "With --scale pooled, how far behind the others' sums each worker may be. Otherwise 0.",
            {"{{instance}}": select("staleness_seconds")},
            span=6,
        ),
    ]


def picker(name: str, label: str, series: str, current: VariableOption) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(label)
        .datasource(SOURCE)
        .query(f"label_values({series}, {name})")
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        .current(current)
    )


def render() -> str:
    source = dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    job = picker("job", "Service", "stream_gd_info", VariableOption(True, "stream-gd", "stream-gd"))
    model = picker("model", "Model", select("intercept"), VariableOption(True, "All", "$__all"))
    board = (
        dashboard.Dashboard("stream-gd")
        .uid("stream-gd")
        .tags(["kafka", "stream-gd"])
        .time("now-5m", "now")
        .refresh("5s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(source.current(VariableOption(True, "Prometheus", "prometheus")))
        .with_variable(job)
        .with_variable(model.multi(True).include_all(True).all_value(".*"))
    )
    rows = {
        "Has it converged?": convergence(),
        "What has it learned?": weights(),
        "Is it better than River?": comparison(),
        "What does the correction add?": correction(),
        "Has anything surprised it?": surprises(),
        "Is it healthy?": health(),
    }
    ids = itertools.count(1)
    for question, panels in rows.items():
        board.with_row(dashboard.Row(question).id(next(ids)))
        for panel in panels:
            board.with_panel(panel.id(next(ids)).datasource(SOURCE))
    return JSONEncoder(sort_keys=True, indent=2).encode(board.build()) + "\n"


if __name__ == "__main__":
    (Path(__file__).parent / "dashboards/stream-gd.json").write_text(render())
