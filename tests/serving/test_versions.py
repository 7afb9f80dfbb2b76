"""The server shows the version that the next refresh will choose."""

import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pyarrow as pa

from newsmill.jobs.articles.articles import articles
from newsmill.pipeline.frames import collect, conform
from newsmill.serving.articles.article import Versions
from newsmill.warehouse.decisions.versions import VERSION_FACTS
from newsmill.warehouse.schemas import ARTICLE_VERSIONS

START = datetime(2025, 3, 3, tzinfo=UTC)


def at(hour):
    return START + timedelta(hours=hour)


def server_of(tables, stored=()):
    def counted_rows(ids):
        return [row for row in stored if row["article_id"] in ids]

    standings = SimpleNamespace(counted_rows=counted_rows)
    return Versions(SimpleNamespace(table=lambda name, *_: tables.get(name), standings=standings))


def random_version(rng, name, place, is_posted):
    """Few numbers and dates, so that they often tie or contradict each other."""
    mark = f"{name}/{place}"
    text = {rng.choice(["headline", "body", "body_html"]): "text", "url": mark}
    row = {
        "article_id": name,
        "version": rng.choice([None, None, 0, 1, 2, 3]),
        "updated_at": at(rng.randrange(5)),
        "status": rng.choice([None, None, "usable", "withheld"]),
        "received_at": at(10 + place),
        "input_number": place // 2,
        "input_order": place % 2,
        **rng.choice([text, text, text, {"url": mark}, {}]),
    }
    if not is_posted and rng.random() < 0.4:
        row |= {"update_implied": True, "updated_at": rng.choice([None, row["updated_at"]])}
    return row


def test_after_any_versions_the_server_shows_what_the_job_chooses(frame, context):
    rng, stored, posted = random.Random(1), [], []
    for name in map(str, range(1500)):
        released = rng.randrange(4)
        for place in range(released + rng.randint(1, 4)):
            is_posted = place >= released
            (posted if is_posted else stored).append(random_version(rng, name, place, is_posted))
    rng.shuffle(stored)

    def urls(chosen):
        return dict(
            zip(*collect(chosen.select("article_id", "url")).to_pydict().values(), strict=True)
        )

    chosen, _, facts = articles(frame(ARTICLE_VERSIONS, stored), context)
    shown, changes = urls(chosen), defaultdict(int)
    server = server_of({"version_facts": collect(conform(facts, VERSION_FACTS))}, stored)
    # Another process's versions may come late.
    for row in rng.sample(posted, len(posted)):
        if holding := server.add(row):
            shown[row["article_id"]] = holding["url"]
            changes["new" if holding is row else "stored" if holding in stored else "posted"] += 1

    assert shown == urls(articles(frame(ARTICLE_VERSIONS, stored + posted), context)[0])
    assert changes.keys() == {"new", "stored", "posted"}


def test_in_a_release_without_the_facts_a_version_is_ranked_against_the_articles_row():
    row = {"article_id": "a", "version": 5, "updated_at": at(2)}
    server = server_of({"articles": pa.Table.from_pylist([row])})
    lower = {"article_id": "a", "version": 4, "updated_at": at(3), "headline": "Lower"}
    edit = {"article_id": "a", "updated_at": at(4), "headline": "Edit"}
    assert (server.add(lower), server.add(edit)) == (None, edit)
