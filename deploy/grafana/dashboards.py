"""Generates the Grafana dashboards into the folder beside this file. `make dashboards` runs it."""

from __future__ import annotations

import json
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from grafana_foundation_sdk.builders import bargauge, dashboard, prometheus, stat, statetimeline, timeseries
from grafana_foundation_sdk.builders import common as options
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as model

FOLDER = Path(__file__).with_suffix("")
SOURCE = common.DataSourceRef(type_val="prometheus", uid="prometheus")
VISION, CONTROLLER, LEARNER, REGISTRY, CARRACING = (
    f"neuroslot_{name}" for name in ("vision", "controller", "learner", "registry", "carracing")
)
IN_PLAIN_SIGHT: Any = None
"""The SDK's default placement hides links and annotation switches in a menu."""

Series = dict[str, str]
"""PromQL by legend."""


def racing() -> dashboard.Dashboard:
    last_lap = of_rig("last_lap_seconds")
    records = {
        "constant throttle record": record("constant"),
        "human record": record("human"),
        "policy record": record("best"),
    }
    dashed = properties(
        {"custom.drawStyle": "line", "custom.lineStyle": {"fill": "dash"}, "custom.showPoints": "never"}
    )
    return board(
        "Racing",
        figure("Champion's lap", record("champion"), "s", decimals=2),
        figure("Constant throttle", records["constant throttle record"], "s", decimals=2),
        figure("Human record", records["human record"], "s", decimals=2),
        figure("Champion's version", of_rig("champion_version")),
        figure("Laps", of_rig("laps_total")),
        figure("Crashes", of_rig("crashes_total")),
        graph(
            "Lap times", {"{{role}}": f"{last_lap} unless {last_lap} == {last_lap} offset $__interval", **records}, "s"
        )
        .description("A point for each lap, by who drove it. The strip below has the policy's version.")
        .span(24)
        .height(11)
        .axis_soft_min(None)
        .decimals(2)
        .draw_style(common.GraphDrawStyle.POINTS)
        .point_size(6)
        .override_by_regexp(".* record", dashed),
        strip("Driving policy", {"version": of_rig("driving_version")})
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.CONTINUOUS_BL_PU))
        .show_value(common.VisibilityMode.AUTO)
        .height(4),
        graph("Failure rate", {"last 50 laps": of_rig("failure_ratio")}, "percentunit").description(
            "Crashes and stalls, as a share of the policies' attempts at a lap."
        ),
        bars("Where it crashes", {"{{sector}}": of_rig("crashes_by_sector")}, "red").description(
            "Crashes on this track, in twentieths of the lap."
        ),
        graph("Throttle", {"throttle": f"{CONTROLLER}_throttle"}, "percentunit").max(1),
        graph("Visitors", {"drove": "neuroslot_kiosk_visitors", "beat the champion": "neuroslot_kiosk_winners"}),
    )


def learning() -> dashboard.Dashboard:
    rounds = f"{LEARNER}_round_seconds"
    fates = of_rig("changes_total", 'kind=~"entered|promoted|rejected|rolled_back"')
    return board(
        "Learning",
        figure("Driving recorded", of_rig("transitions_stored") + " / 15", "s", decimals=1).span(6),
        figure("Rounds", f"{rounds}_count").span(6),
        figure("Candidates waiting", of_rig("candidates")).span(6),
        figure("Champion's version", of_rig("champion_version")).span(6),
        graph(
            "Transitions",
            {
                "stored": of_rig("transitions_stored"),
                "of those, archived": of_rig("transitions_archived"),
                "read by this learner": f"{LEARNER}_transitions_total",
            },
        ),
        graph("Round time", {"mean": f"rate({rounds}_sum[1m]) / rate({rounds}_count[1m])"}, "s"),
        graph("Losses", {"{{name}}": f"{LEARNER}_loss"}),
        bars("Candidates' fate", {"{{kind}}": fates}, "blue"),
        graph("Champion's lap", {"mean": record("champion")}, "s"),
        graph(
            "Left out",
            {
                "transitions missed": f"{LEARNER}_transitions_missed_total",
                "transitions not finite": f"{LEARNER}_transitions_refused_total",
                "policies refused": f"{LEARNER}_candidates_refused_total",
            },
        ),
    ).with_row(carracing())


def carracing() -> dashboard.Row:
    """Folded away, since it is empty on most stacks. The registry holds a score as a lap time."""
    trial = f'{REGISTRY}_last_lap_seconds{{rig="carracing", role="candidate"}}'
    champion = f'{REGISTRY}_record_lap_seconds{{rig="carracing", holder="champion"}}'
    versions = {role: f'{REGISTRY}_{role}_version{{rig="carracing"}}' for role in ("champion", "pinned")}
    scores = {"candidate": f"1000 - 5 * {trial}", "champion": f"1000 - 5 * {champion}"}
    pace = {name: f"rate({CARRACING}_{name}_total[$__rate_interval])" for name in ("frames", "updates")}
    panels = (
        graph("Scores on the fast simulator", scores | {"practice": f"{CARRACING}_practice_score"}),
        graph("Policy versions", versions | {"driving": f"{CARRACING}_driving_version"}),
        graph("Pace", pace, "hertz"),
        graph("Exploration and loss", {"ε": f"{CARRACING}_epsilon", "loss": f"{CARRACING}_loss"}),
    )
    row = dashboard.Row("CarRacing").id(100).datasource(SOURCE).collapsed(True)
    for number, panel in enumerate(panels, 101):
        row.with_panel(panel.id(number))
    return row


def health() -> dashboard.Dashboard:
    parts = {
        "{{job}}": "up",
        "redis": of_rig("service_up", 'service="redis"'),
        "box": f"{CONTROLLER}_box_armed",
    }
    up_or_down = model.ValueMap(
        options={"0": model.ValueMappingResult("down", "red"), "1": model.ValueMappingResult("up", "green")}
    )
    firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
    return board(
        "Health",
        strip("Services", parts).mappings([up_or_down]).color_scheme(fixed("gray")).span(12),
        graph(
            "Alerts firing",
            {"{{alertname}}": f'{firing} or on () label_replace(vector(0), "alertname", "none", "", "")'},
        ),
        graph("Frame rate", {"camera": f"{VISION}_frames_per_second"}, "hertz"),
        graph("Time to track a frame", quantiles(f"{VISION}_track_seconds"), "s"),
        graph("From frame to box", quantiles(f"{CONTROLLER}_latency_seconds"), "s"),
        graph("Decisions", {"made": f"rate({CONTROLLER}_ticks_total[$__rate_interval])"}, "hertz"),
        graph(
            "Missed in the last minute",
            {
                "ticks": f"increase({CONTROLLER}_missed_ticks_total[1m])",
                "power cuts for a fault": f"increase({CONTROLLER}_faults_total[1m])",
                "frames": f"sum(increase({VISION}_frames_dropped_total[1m]))",
            },
        ),
        graph("Box supply", {"supply": f"{CONTROLLER}_supply_volts"}, "volt"),
        graph(
            "Redis memory",
            {"used": f"{REGISTRY}_redis_memory_bytes", "limit": f"{REGISTRY}_redis_memory_limit_bytes"},
            "bytes",
        ),
        graph(
            "Transitions not in Redis",
            {"buffered": f"{CONTROLLER}_transitions_buffered", "lost": of_rig("transitions_lost")},
        ),
        graph("CPU cores", {"{{job}}": "rate(process_cpu_seconds_total[$__rate_interval])"}).span(8),
        graph("Memory", {"{{job}}": "process_resident_memory_bytes"}, "bytes").span(8),
        graph("Free disk", {"data folder": f"{REGISTRY}_disk_free_bytes"}, "bytes").span(8),
    )


def of_rig(metric: str, *labels: str) -> str:
    """One of the registry's metrics, for the rig that is picked at the top of the dashboard."""
    matchers = ", ".join(['rig=~"$rig"', *labels])
    return f"{REGISTRY}_{metric}{{{matchers}}}"


def record(holder: str) -> str:
    return of_rig("record_lap_seconds", f'holder="{holder}"')


def board(title: str, *panels: Any) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("neuroslot").type(model.DashboardLinkType.DASHBOARDS).tags(["neuroslot"])
    rig = dashboard.QueryVariable("rig").datasource(SOURCE).query(f"label_values({REGISTRY}_running, rig)")
    rig.refresh(model.VariableRefresh.ON_DASHBOARD_LOAD).current(model.VariableOption(text="default", value="default"))
    built = (
        dashboard.Dashboard(title)
        .uid(f"neuroslot-{title.lower()}")
        .tags(["neuroslot"])
        .time("now-15m", "now")
        .refresh("5s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.placement(IN_PLAIN_SIGHT))
        .with_variable(rig)
        .annotation(change("Promotions", "promoted", "green"))
        .annotation(change("Rollbacks", "rolled_back", "red"))
    )
    for number, panel in enumerate(panels, 1):
        built.with_panel(panel.id(number))
    return built


def change(name: str, kind: str, colour: str) -> dashboard.AnnotationQuery:
    changes = of_rig("changes_total", f'kind="{kind}"')
    return (
        dashboard.AnnotationQuery()
        .name(name)
        .datasource(SOURCE)
        .icon_color(colour)
        .expr(f"{changes} > {changes} offset $__interval")
        .step("1s")
        .placement(IN_PLAIN_SIGHT)
        .title_format("A policy was " + kind.replace("_", " "))
    )


def graph(title: str, series: Series, unit: str = "short") -> Any:
    legend = options.VizLegendOptions().show_legend(len(series) > 1 or "{{" in next(iter(series)))
    legend.display_mode(common.LegendDisplayMode.LIST).placement(common.LegendPlacement.BOTTOM)
    return filled(timeseries.Panel(), title, series).unit(unit).axis_soft_min(0).legend(legend)


def figure(title: str, query: str, unit: str = "none", decimals: int = 0) -> Any:
    panel = filled(stat.Panel(), title, {title: query}, now=True).unit(unit).decimals(decimals).no_value("none yet")
    missing = model.DashboardSpecialValueMapOptions(model.SpecialValueMatch.NA_N, model.ValueMappingResult("none yet"))
    panel.mappings([model.SpecialValueMap(options=missing)]).color_mode(common.BigValueColorMode.NONE)
    return panel.reduce_options(options.ReduceDataOptions().calcs(["last"])).span(4).height(4)


def bars(title: str, series: Series, colour: str) -> Any:
    panel = filled(bargauge.Panel(), title, series, now=True).min(0).decimals(0)
    panel.color_scheme(fixed(colour))
    panel.orientation(common.VizOrientation.VERTICAL).display_mode(common.BarGaugeDisplayMode.BASIC)
    return panel.reduce_options(options.ReduceDataOptions().calcs(["last"]))


def strip(title: str, series: Series) -> Any:
    panel = filled(statetimeline.Panel(), title, series).legend(options.VizLegendOptions().show_legend(False))
    return panel.span(24)


def filled(panel: Any, title: str, series: Series, now: bool = False) -> Any:
    for letter, (legend, promql) in zip(ascii_uppercase, series.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).datasource(SOURCE).expr(promql).legend_format(legend)
        panel.with_target(query.instant() if now else query.range())
    return panel.title(title).datasource(SOURCE).span(12).height(8)


def fixed(colour: str) -> dashboard.FieldColor:
    return dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color(colour)


def quantiles(histogram: str) -> Series:
    buckets = f"sum by (le) (rate({histogram}_bucket[1m]))"
    return {f"p{percent}": f"histogram_quantile({percent / 100}, {buckets})" for percent in (50, 99)}


def properties(values: dict[str, object]) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(name, value) for name, value in values.items()]


def generate() -> dict[str, str]:
    """Each file's text, by its name."""
    return {
        f"{make.__name__}.json": json.dumps(make().build(), cls=JSONEncoder, indent=1, sort_keys=True) + "\n"
        for make in (racing, learning, health)
    }


if __name__ == "__main__":
    for name, text in generate().items():
        (FOLDER / name).write_text(text)
