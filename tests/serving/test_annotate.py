"""`POST /annotate` on a site without resources. The demo's test holds it to the jobs' tables."""

import pytest

TEXT = "The river rose overnight. The flood of the river closed the bridge. A bridge was shut."


def test_without_resources_a_text_gets_its_language_and_summary_and_is_not_kept(site, server):
    assert server.send("annotate", {"text": f"<p>{TEXT}</p>"}).json() == {
        **dict.fromkeys(["entities", "relevance", "topic", "story", "sentiment"]),
        "language": "en",
        "summary": "The flood of the river closed the bridge.",
    }
    assert not site.warehouse.live.sizes()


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
