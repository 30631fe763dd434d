"""Holds the queries of deploy/monitoring to the series that a server really has."""

import json
import re

import promql_parser
import yaml

from harness import REPO

FOLDER = REPO / "deploy/monitoring"
# Prometheus adds these itself.
OF_THE_SCRAPE = {"job", "instance"}
# Only a failure gives these labels the values that alerts look for.
OUTCOMES = {"status", "code"}


def queries():
    """Each query, with the text in which its result's labels are shown."""
    for group in yaml.safe_load((FOLDER / "alerts.yaml").read_text())["groups"]:
        for rule in group["rules"]:
            yield rule["expr"], " ".join(rule["annotations"].values())
    for panel in json.loads((FOLDER / "grafana.json").read_text())["panels"]:
        for target in panel.get("targets", []):
            yield target["expr"].replace("$__rate_interval", "1m"), target["legendFormat"]


def nodes_of(expression):
    yield expression
    children = [
        getattr(expression, name, None) for name in ["expr", "lhs", "rhs", "vector_selector"]
    ]
    for child in [*filter(None, children), *getattr(expression, "args", [])]:
        yield from nodes_of(child)


def series_in(exposition):
    """The labels of each series, by its name."""
    series = {"up": [{}]}
    for name, labels in re.findall(r"^(\w+)(\{.*\})? \S+$", exposition, re.MULTILINE):
        series.setdefault(name, []).append(dict(re.findall(r'(\w+)="([^"]*)"', labels)))
    return series


def unserved(exposition):
    """The series, labels and values that a query names and the exposition lacks."""
    series = series_in(exposition)
    missing = set()
    for query, text in queries():
        nodes = list(nodes_of(promql_parser.parse(query)))
        wanted = set(re.findall(r"(?:\$labels\.|\{\{)(\w+)", text))
        for node in nodes:
            if isinstance(node, promql_parser.AggregateExpr) and node.modifier:
                wanted |= set(node.modifier.labels)
        selectors = [node for node in nodes if isinstance(node, promql_parser.VectorSelector)]
        assert selectors, query
        for selector in selectors:
            name, matchers = selector.name, selector.matchers.matchers
            if name not in series:
                missing.add(name)
                continue
            for label in (wanted | {matcher.name for matcher in matchers}) - OF_THE_SCRAPE:
                if label not in series[name][0]:
                    missing.add(f"{name} by {label}")
            for matcher in matchers:
                values = (labels.get(matcher.name, "") for labels in series[name])
                if matcher.name not in OF_THE_SCRAPE | OUTCOMES and not any(
                    re.fullmatch(matcher.value, value) for value in values
                ):
                    missing.add(f"{name} with {matcher.name}={matcher.value}")
    return missing
