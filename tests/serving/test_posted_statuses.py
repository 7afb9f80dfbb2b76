"""A posted article is withheld for the same doubts as one in a file."""

from datetime import UTC, datetime

import pytest

from live_site import article
from newsmill.warehouse.event_log.log_reader import LogReader
from newsmill.warehouse.schemas import FOREVER


@pytest.mark.parametrize(
    ("fields", "word"),
    [({"status": "Archived"}, '"archived"'), ({"headline": "EMBARGOED: Budget"}, "embargo")],
)
def test_a_doubt_withholds_the_article_and_the_answer_says_why(server, fields, word):
    assert "a1" in server.ids()
    [doubt] = server.send("articles", article(1, **fields)).json()["withheld"]
    assert doubt["article_id"] == "a1"
    assert word in doubt["reason"]
    assert "a1" not in server.ids()


def test_times_and_addresses_are_read_as_in_a_file(site, server):
    times = {"embargoed_until": "2030-01-01T10:00", "expires_at": "9999-12-31T00:00"}
    server.post("articles", article(20, url="javascript:alert(1)", image_url="/20.jpg", **times))
    [row] = LogReader(site.warehouse, site.warehouse.releases.last(), None).read()["articles"]
    assert row["embargoed_until"] == datetime(2030, 1, 1, 22, tzinfo=UTC)
    assert (row["expires_at"], row.get("url"), row["image_url"]) == (FOREVER, None, "/20.jpg")
