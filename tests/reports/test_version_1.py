"""version_1.json was written by release 0.1.0. Never write it again: users keep such files as baselines."""

import json
from pathlib import Path

import jsonschema
import pytest

from navier_eval.gate import judge
from navier_eval.reports.json_file import json_schema
from navier_eval.reports.output import read_report

STORED = Path(__file__).with_name("version_1.json")


def test_it_fits_the_schema():
    jsonschema.validate(json.loads(STORED.read_bytes()), json.loads(json_schema()))


def test_it_opens_with_its_meaning_intact():
    report = read_report(STORED)
    assert report.value("rmse", channel="u", step="PT6H") == pytest.approx(0.29882, rel=1e-5)
    assert report.value("update_ratio") == 0.25
    assert report.value("rmse", channel="v") is None
    assert report.failed
    assert report.metrics["vrmse"].statistics["variance"]["source"] == "mixed"
    assert [each.count for each in report.inputs.signature] == [2826, 2826]


def test_it_can_be_judged_and_shown(tmp_path):
    report = read_report(STORED)
    assert len(judge(report, report).failures) == 15
    report.write(tmp_path / "report.html")
    assert "latitude: coordinate" in (tmp_path / "report.html").read_text(encoding="utf-8")
