from datetime import timedelta

from newsmill.jobs.readers.histories import HistorySettings, histories
from newsmill.jobs.readers.reads import reads
from newsmill.pipeline.frames import collect
from newsmill.warehouse.schemas import CLICKS, IMPRESSIONS

DAY = timedelta(days=1)


def test_a_history_is_the_latest_distinct_reads_with_undated_ones_first(frame, context):
    now = context.cutoff
    clicks = [
        ("u", "dated-2", now - 9 * DAY, None),
        ("u", "dated-1", now - 10 * DAY, None),
        ("u", "dated-1", now - DAY, None),
        ("u", "undated-z", None, 0),
        ("u", "undated-y", None, 1),
        ("u", "undated-x", None, 2),
        ("gone", "a", now - 8 * DAY, None),
        ("looking", "a", now - 8 * DAY, None),
    ]
    shown = [{"user_id": user, "shown_at": now - DAY} for user in ("looking", "new")]
    read = reads(frame(CLICKS, [dict(zip(CLICKS.schema.names, c, strict=True)) for c in clicks]))
    rows = histories(read, frame(IMPRESSIONS, shown), HistorySettings(length=4), context)
    found = {row["user_id"]: row for row in collect(rows).to_pylist()}

    assert found["u"]["article_ids"] == ["undated-y", "undated-x", "dated-1", "dated-2"]
    assert found["u"]["clicked_at"] == [None, None, now - 10 * DAY, now - 9 * DAY]
    assert found["u"]["clicks"] == 5
    assert found["new"]["article_ids"] == []
    assert {user for user, row in found.items() if row["active"]} == {"u", "looking", "new"}
