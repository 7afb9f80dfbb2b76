import numpy as np
import pyarrow as pa

from newsmill.pipeline.exchange import Message, exchange, in_shares


def received(inboxes):
    return {
        (inbox.kind, inbox.share): [rows["id"].to_pylist() for rows in inbox.tables()]
        for inbox in inboxes
    }


def test_each_row_reaches_its_share_in_the_order_of_the_partitions(spark, context):
    def send(rows):
        yield Message("first", 0, rows[:1])
        yield from in_shares("all", rows, rows["id"].to_numpy() % 2 * 300)

    inboxes = exchange(spark.range(0, 9, 1, 3), send, context.staging)
    assert received(inboxes) == {
        ("all", 0): [[0, 2], [4], [6, 8]],
        ("all", 300): [[1], [3, 5], [7]],
        ("first", 0): [[0], [3], [6]],
    }


def test_empty_partitions_and_an_earlier_attempt_leave_nothing(spark, context):
    context.staging.write("earlier.arrow", b"")
    inboxes = exchange(spark.range(0, 1, 1, 3), lambda r: [Message("all", 0, r)], context.staging)
    assert received(inboxes) == {("all", 0): [[0]]}
    assert context.staging.names() == inboxes[0].names
    assert exchange(spark.range(0), lambda r: [Message("all", 0, r)], context.staging) == []


def test_no_rows_make_no_message():
    assert list(in_shares("all", pa.table({"id": []}), np.empty(0, np.int64))) == []
