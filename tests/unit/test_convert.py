from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pytest

from gpufleet.common.convert import from_json, to_json
from gpufleet.findings import Action, Finding, fail


@dataclass(frozen=True)
class Up:
    kind: str = "up"


@dataclass(frozen=True)
class Down:
    reason: str
    kind: str = "down"


@dataclass(frozen=True)
class Port:
    state: Up | Down | None


@dataclass(frozen=True)
class Example:
    count: int
    at: float
    cause: Finding | None
    by_node: Mapping[str, list[Finding]]
    anything: Any


FAULT = fail("xid", "Xid 79", Action.REBOOT, "a line")
EXAMPLE = Example(3, 1.5, FAULT, {"a1": [FAULT]}, {"x": [1]})


@pytest.mark.parametrize("example", [EXAMPLE, Example(0, 0.0, None, {}, None)])
def test_a_dataclass_survives_the_trip_through_json(example):
    assert from_json(Example, json.loads(json.dumps(to_json(example)))) == example


@pytest.mark.parametrize(
    "wrong",
    [{"count": "3"}, {"count": True}, {"count": None}, {"at": "1"}, {"cause": []}, {"by_node": {"a1": "text"}}],
)
def test_a_value_of_the_wrong_type_is_refused(wrong):
    with pytest.raises(TypeError, match="is not of type"):
        from_json(Example, {**to_json(EXAMPLE), **wrong})


@pytest.mark.parametrize("state", [Up(), Down("cable"), None])
def test_a_union_of_dataclasses_is_told_apart_by_kind(state):
    assert from_json(Port, to_json(Port(state))) == Port(state)


def test_a_missing_key_is_refused_even_if_its_field_has_a_default():
    entry = to_json(FAULT)
    del entry["action"]
    with pytest.raises(KeyError, match="action"):
        from_json(Finding, entry)
