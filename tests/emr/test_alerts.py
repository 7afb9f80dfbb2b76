"""What a run that ended well still alerts on."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from newsmill.warehouse.records import Summary

OPERATORS = Path(__file__).parents[2] / "emr/dags/newsmill_tasks/operators.py"


@pytest.fixture
def check(monkeypatch, tmp_path):
    """Publish with such a summary and run the last task, with stand-ins for Airflow's classes."""
    sdk = SimpleNamespace(BaseOperator=SimpleNamespace, Context=dict)
    exceptions = SimpleNamespace(AirflowFailException=LookupError)
    monkeypatch.setitem(sys.modules, "airflow.sdk", sdk)
    monkeypatch.setitem(sys.modules, "newsmill_tasks.exceptions", exceptions)
    operators = SimpleNamespace(**runpy.run_path(str(OPERATORS)))
    (path := tmp_path / "summaries/night.json").parent.mkdir()

    def check(**fields):
        text = Summary(name="night", status="published", **fields).model_dump_json()
        passed = operators.judged(lambda: path.write_text(text), str(tmp_path), "night")
        task = SimpleNamespace(xcom_pull=lambda task_ids: passed)
        operators.CheckFreshness().execute({"ti": task})

    return check


def test_stale_lists_and_failed_analysis_alert(check):
    check()
    with pytest.raises(LookupError, match=r"^The lists lack .*\. stories failed\.$"):
        check(failures=["stories failed."])
    with pytest.raises(LookupError, match=r"^The lists are stale\. No clicks\. .* stories failed"):
        check(stale=["No clicks."], failures=["stories failed."])
