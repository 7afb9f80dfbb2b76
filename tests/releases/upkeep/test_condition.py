"""What `status` tells a monitor."""

import json
from datetime import UTC, datetime, timedelta

from small_site import command, copy_of, publish_again

ONLY_LISTS = [f"--set=freshness.{kind}_hours=0" for kind in ("click", "article", "model")]


def test_lists_go_stale_by_the_wall_clock(released, tmp_path, capsys):
    warehouse = copy_of(released, tmp_path)
    status = ["status", "-w", warehouse.root.address, *ONLY_LISTS]
    publish_again(warehouse, until=datetime.now(UTC) - timedelta(hours=1))
    assert command(capsys, *status, "--check")[0] == 0

    publish_again(warehouse, until=datetime.now(UTC) - timedelta(hours=3))
    code, said = command(capsys, *status, "--check")
    assert code == 1
    assert "3.0 hours old, and freshness.list_hours is 2" in said
    code, said = command(capsys, *status, "--json")
    found = json.loads(said)
    assert (code, found["ok"], len(found["stale"])) == (0, False, 1)
    assert found["age_seconds"] // 3600 == 3
    assert command(capsys, *status, "--check", "--set=freshness.list_hours=26")[0] == 0
