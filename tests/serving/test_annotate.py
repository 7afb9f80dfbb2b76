"""`POST /annotate` on a site without resources. The demo's test holds it to the jobs' tables."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from integration.servers import wait_for
from live_site import click
from newsmill.serving.articles.annotator import Annotator
from newsmill.serving.http.routes import annotating

TEXT = "The river rose overnight. The flood of the river closed the bridge. A bridge was shut."


def test_without_resources_a_text_gets_its_language_and_summary_and_is_not_kept(site, server):
    assert server.send("annotate", {"text": f"<p>{TEXT}</p>"}).json() == {
        **dict.fromkeys(["entities", "relevance", "topic", "story", "sentiment"]),
        "language": "en",
        "summary": "The flood of the river closed the bridge.",
    }
    assert not site.warehouse.live.sizes()


def test_clicks_are_logged_however_many_texts_wait(server, monkeypatch):
    arrived, done, body_of = [], threading.Event(), annotating.body_of
    monkeypatch.setattr(
        annotating, "body_of", lambda request: arrived.append(1) or body_of(request)
    )
    monkeypatch.setattr(Annotator, "annotate", lambda *_: done.wait(30))
    # The event loop has at most 32 threads.
    with ThreadPoolExecutor(40) as pool:
        texts = [pool.submit(server.send, "annotate", {"text": TEXT}) for _ in range(40)]
        wait_for(lambda: len(arrived) == 40)
        server.post("clicks", click("ann", "a1", 0))
        done.set()
    assert all(text.result().json() for text in texts)


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "text"),
        ([{"text": TEXT}], "body"),
        ({"text": " "}, "text"),
        ({"text": "word " * 200_001}, "text"),
        ({"text": TEXT, "title": "Flood"}, "title"),
        ({"text": TEXT, "targets": "Flood"}, "targets"),
        ({"text": TEXT, "targets": ["Flood"] * 21}, "targets"),
        ({"text": TEXT, "targets": ["Flood"]}, "targets[0]"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_names_its_field(server, body, field):
    answer = server.send("annotate", body)
    assert (answer.status_code, answer.json()["field"]) == (422, field)
