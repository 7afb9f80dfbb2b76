"""Damage in an older release stops neither `clean` nor `forget`."""

from pathlib import Path

import pytest

from damaging import first_file, flip
from drafts import Draft
from newsmill.releases import report
from newsmill.warehouse.schemas import RECOMMENDATIONS
from small_site import command


@pytest.mark.parametrize("harmed", ["data", "manifest"])
def test_forget_removes_a_damaged_table_that_may_hold_the_reader(tmp_path, capsys, harmed):
    draft = Draft(tmp_path)
    for _ in range(2):
        draft.add(RECOMMENDATIONS, [{"user_id": "gone", "rank": 1, "article_id": "a"}])
        draft.release()
    warehouse = draft.warehouse
    data = first_file(warehouse, warehouse.version("recommendations", "recommendations/1"))
    flip(data if harmed == "data" else Path(tmp_path, "manifests/recommendations/1.json"))
    assert command(capsys, "forget", "gone", "-w", tmp_path)[0] == 0
    assert not data.exists()
    assert Path(report.write(warehouse, warehouse.releases.last(), published=True)).exists()
    for words in (["clean"], ["status"]):
        assert command(capsys, *words, "-w", tmp_path)[0] == 0
