"""Small inputs after public bug reports, with invented names. The answers in expected.tsv are model-labelled.

A row gives the allowed statuses, the allowed strongest actions, and text that a summary must hold. `-` allows anything.
"""

import csv
import json
from pathlib import Path

import pytest

from gpufleet.cli.main import main
from gpufleet.findings import Action, Status

CASES = Path(__file__).with_name("cases")
ROWS = list(csv.DictReader((CASES / "expected.tsv").read_text().splitlines(), delimiter="\t"))


def test_every_input_has_its_row():
    assert sorted(row["file"] for row in ROWS) == sorted(path.name for path in CASES.glob("*.txt"))


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["file"])
def test_the_verdict(row, capsys):
    exit_code = main([row["command"], "--json", str(CASES / row["file"])])
    answer = json.loads(capsys.readouterr().out)
    actions = [Action(finding["action"]) for finding in answer["findings"]]
    strongest = max(actions, key=lambda action: action.weight, default=Action.NONE)
    summaries = "\n".join(finding["summary"] for finding in answer["findings"])
    assert answer["status"] in row["status"].split("|"), summaries
    assert exit_code == Status(answer["status"]).exit_code
    assert row["action"] == "-" or strongest.value in row["action"].split("|"), summaries
    assert row["summary contains"] == "-" or row["summary contains"].lower() in summaries.lower()
