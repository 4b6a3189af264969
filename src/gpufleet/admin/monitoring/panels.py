"""Build the dashboards' three kinds of panel: a number, a graph and a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from grafana_foundation_sdk.builders import dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from gpufleet.admin.monitoring.active_host import from_active_host

DATA_SOURCE = "gpufleet-prometheus"

_SOURCE = model.DataSourceRef("prometheus", DATA_SOURCE)
_VERDICTS = {
    "-1": ("asleep", "blue"),
    "0": ("ok", "green"),
    "1": ("warn", "yellow"),
    "2": ("fail", "red"),
    "3": ("unknown", "purple"),
}
_VERDICT_WORDS: list[model.ValueMapping] = [
    model.ValueMap({code: model.ValueMappingResult(*look) for code, look in _VERDICTS.items()})
]
_LINKS = {"node": "/d/gpufleet-node?var-node=", "job_id": "/d/gpufleet-job?var-job_id="}


def figure(title: str, query: str, unit: str = "none", width: int = 4) -> stat.Panel:
    panel = stat.Panel().title(title).datasource(_SOURCE).unit(unit).span(width).height(4)
    plain = dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color("text")
    return panel.color_scheme(plain).with_target(_query(query).instant())


def verdict(title: str, query: str) -> stat.Panel:
    return figure(title, query).mappings(_VERDICT_WORDS)


def graph(title: str, unit: str, lines: Mapping[str, str], width: int = 12) -> timeseries.Panel:
    """`lines` maps legends to queries."""
    panel = timeseries.Panel().title(title).datasource(_SOURCE).unit(unit).min(0).span(width).height(8)
    for name, (legend, query) in zip("ABCDEF", lines.items()):
        panel.with_target(_query(query, name).range().legend_format(legend))
    return panel


def listing(
    title: str, query: str, labels: Sequence[str], value: str = "", unit: str = "none", width: int = 12
) -> table.Panel:
    """A row for each series, with its `labels` and, if it has a heading, its value. Nodes and jobs are links."""
    columns = [*labels, "Value"] if value else list(labels)
    order = {"indexByName": {name: place for place, name in enumerate(columns)}, "renameByName": {"Value": value}}
    panel = (
        table.Panel()
        .title(title)
        .datasource(_SOURCE)
        .span(width)
        .height(8)
        .filterable(True)
        .no_value("none")
        .with_target(_query(query).instant().format(PromQueryFormat.TABLE))
        .with_transformation(model.DataTransformerConfig("filterFieldsByName", options={"include": {"names": columns}}))
        .with_transformation(model.DataTransformerConfig("organize", options=order))
    )
    if value:
        shown_as = ("mappings", _VERDICT_WORDS) if unit == "verdict" else ("unit", unit)
        panel.override_by_name(value, [model.DynamicConfigValue(*shown_as)])
    for column in (*labels, value):
        if column in _LINKS:
            link = {"title": "Open", "url": _LINKS[column] + "${__value.raw}&${__url_time_range}"}
            panel.override_by_name(column, [model.DynamicConfigValue("links", [link])])
    return panel


def choice(label: str, series: str) -> dashboard.QueryVariable:
    """A variable with the values that the label has had in the time range."""
    variable = dashboard.QueryVariable(label).datasource(_SOURCE).query(f"label_values({series}, {label})")
    return variable.refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED).sort(model.VariableSort.NUMERICAL_ASC)


def _query(expression: str, name: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(_SOURCE).expr(from_active_host(expression)).ref_id(name)
