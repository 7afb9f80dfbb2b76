import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from newsmill.warehouse.schemas import FOREVER

DPA = Path(__file__).parents[1] / "data/dpa-shaped"
EXPECTED = json.loads((DPA / "expected.json").read_text("utf-8"))


def item(meta="", about="<headline>Fähre</headline>", content="", guid="g"):
    return (
        f'<newsItem xmlns="http://iptc.org/std/nar/2006-10-01/" guid="{guid}" xml:lang="de">'
        f"<itemMeta>{meta}</itemMeta><contentMeta>{about}</contentMeta>"
        f"<contentSet>{content}</contentSet></newsItem>"
    )


def message(*items):
    header = "<header><sent>2025-03-03T10:00:00Z</sent></header>"
    return f"<newsMessage>{header}<itemSet>{''.join(items)}</itemSet></newsMessage>"


@pytest.mark.parametrize("guid", EXPECTED["articles"])
def test_the_latest_version_has_the_expected_fields(read, guid):
    versions = [a for a in read(DPA / "wire").articles if a["article_id"] == guid]
    article = max(versions, key=lambda version: version["version"])
    article["published_at"] = min(v["published_at"] or v["updated_at"] for v in versions)
    expected = dict(EXPECTED["articles"][guid])
    assert all(words in article["body"] for words in expected.pop("body_has", []))
    assert not any(words in article["body"] for words in expected.pop("body_lacks", []))
    for field, value in expected.items():
        is_time = isinstance(article[field], datetime)
        assert article[field] == (datetime.fromisoformat(value) if is_time else value)


def test_a_wire_yields_nothing_private_and_true_rejects(read):
    found = read(DPA / "wire")
    assert [Path(reject["source"]).name for reject in found.rejects] == EXPECTED["rejects"]
    assert found.reasons["item 1"] == "not a text: a NewsML-G2 picture item"
    assert len(found.articles) == 7
    assert EXPECTED["never_stored"] not in str(found)


def test_private_parts_are_left_out_wherever_they_are(read):
    secret = '<span class="np-NonPublic">SECRET</span>'
    meta = f'<edNote>SECRET</edNote><edNote role="x:public"><p>Open {secret}note</p></edNote>'
    about = f'<description>Sum{secret}mary</description><by pubconstraint="x:y">SECRET</by>'
    text = f'<p>Te{secret}xt<!-- SECRET --></p><note noteclass="editorsnote">SECRET</note>'
    (article,) = read(item(meta, about, f"<inlineXML><body>{text}</body></inlineXML>")).articles
    assert "SECRET" not in str(article)
    found = [article[field] for field in ("notes", "description", "body")]
    assert found == [["Open note"], "Summary", "Text"]


def test_subjects_are_sorted_into_their_fields(read):
    about = (
        "<headline>Fähre</headline>"
        '<subject uri="http://cv.iptc.org/newscodes/mediatopic/04000000"/>'
        '<subject type="cpnat:geoArea" qcode="geo:1"><sameAs qcode="iso3166-1a2:DE"/></subject>'
        '<subject type="cpnat:geoArea" qcode="geo:2"><sameAs qcode="iso3166-1a2:DE-HE"/></subject>'
        '<subject type="cpnat:poi" literal="ID0E"><name>Hafen</name></subject>'
        '<subject><mainConcept qcode="medtop:20001057"/></subject>'
    )
    (article,) = read(item(about=about)).articles
    assert article["media_topics"] == ["medtop:04000000", "medtop:20001057"]
    found = [article[field] for field in ("countries", "areas", "places")]
    assert found == [["geo:1"], ["geo:2"], ["Hafen"]]


@pytest.mark.parametrize(
    "content",
    [
        "<inlineData>One\nTwo</inlineData>",
        '<inlineData encoding="enc:base64">T25lClR3bw==</inlineData>',
        "<inlineXML>&lt;p>One&lt;/p>&lt;p>Two&lt;/p></inlineXML>",
        "<inlineData><![CDATA[<p>One<p>Two]]></inlineData>",
        '<inlineXML><h:html xmlns:h="h"><h:body><h:p>One</h:p>Two</h:body></h:html></inlineXML>',
        "<inlineXML><html><body><pre>One\nTwo</pre></body></html></inlineXML>",
        "<inlineXML><nitf><body><body.head><hl1>Head</hl1></body.head>"
        "<body.content><p>One</p><p>Two</p></body.content></body></nitf></inlineXML>",
    ],
)
def test_every_kind_of_body_gives_its_paragraphs(read, content):
    assert read(item(content=content)).articles[0]["body"] == "One\nTwo"


def test_times_take_the_zone_and_an_empty_embargo_has_no_end(read):
    meta = "<versionCreated>2025-07-01T12:00:00</versionCreated><embargoed/>"
    (article,) = read(item(meta), timezone="Europe/Helsinki").articles
    assert article["updated_at"] == datetime(2025, 7, 1, 9, tzinfo=UTC)
    assert (article["published_at"], article["embargoed_until"]) == (None, FOREVER)


def test_a_bad_item_costs_only_itself(read):
    bad = [item(guid=""), item("<embargoed>soon</embargoed>"), "<planningItem/>"]
    found = read(message(*bad, item()))
    assert list(found.reasons) == ["item 1", "item 2", "item 3"]
    assert found.articles[-1]["sent_at"] == datetime(2025, 3, 3, 10, tzinfo=UTC)


def test_a_long_message_that_is_cut_short_keeps_its_whole_items(read):
    found = read(message(*(item(guid=n) for n in range(1500)))[:-60])
    assert [int(article["article_id"]) for article in found.articles] == list(range(1499))
    assert list(found.reasons) == ["item 1500"]


def test_an_item_that_breaks_off_is_never_stored(read):
    found = read(message(item(guid="whole"), item(about="<headline>A & B</headline>")))
    assert [article["article_id"] for article in found.articles] == ["whole"]
    assert found.reasons == {"item 2": "the XML is cut short or malformed at line 1"}


@pytest.mark.parametrize(
    "content",
    [
        f'<?xml version="1.0" encoding="UTF-8"?>{item()}'.encode("cp1252"),
        f'<?xml version="1.0" encoding="ISO-8859-1"?>{item()}'.encode(),
        f'<?xml version="1.0" encoding="macintosh"?>{item()}'.encode("mac-roman"),
        f'\n <?xml version="1.0"?>{item()}'.encode("utf-16"),
        item().replace("ä", "&auml;\x02"),
    ],
)
def test_xml_as_editors_save_it_is_read(read, content):
    assert read(content).articles[0]["headline"] == "Fähre"


def test_external_entities_are_ignored_and_plain_ones_spelt_out(read, tmp_path):
    (tmp_path / "secret").write_text("SECRET")
    (tmp_path / "dtd").write_text('<!ENTITY other "SECRET">')
    doctype = (
        f'<!DOCTYPE newsItem SYSTEM "{tmp_path}/dtd" '
        f'[<!ENTITY file SYSTEM "{tmp_path}/secret"><!ENTITY own "B">]>'
    )
    found = read(doctype + item(about="<headline>A&file;&other; &own; C</headline>"))
    assert found.articles[0]["headline"] == "A B C"


def test_an_undated_item_takes_the_times_of_its_content(read):
    about = (
        "<headline>A</headline><contentCreated>2025-01-01T00:00:00Z</contentCreated>"
        "<contentModified>2025-01-02T00:00:00Z</contentModified>"
    )
    (article,) = read(item("<versionCreated/>", about)).articles
    assert (article["published_at"].day, article["updated_at"].day) == (1, 2)


def test_a_kill_holds_without_text_and_despite_a_bad_time(read):
    meta = '<versionCreated>soon</versionCreated><pubStatus qcode="x:Canceled"/>'
    assert read(item(meta, about="")).articles[0]["status"] == "canceled"


def test_the_content_of_an_editors_note_is_not_taken_for_the_body(read):
    note = '<note type="npa"><body.content><hl1>SECRET</hl1></body.content></note>'
    nitf = f"<nitf><body><body.content><p>Text</p>{note}</body.content></body></nitf>"
    (article,) = read(item(about="", content=f"<inlineXML>{nitf}</inlineXML>")).articles
    assert (article["headline"], article["body"]) == (None, "Text")


def test_a_message_is_found_inside_a_wrapper(read):
    assert len(read(f"<Envelope><Body>{message(item(), item())}</Body></Envelope>").articles) == 2


def test_parts_of_items_and_items_without_text_say_what_they_are(read):
    assert "give the whole newsItem" in read("<contentSet><nitf/></contentSet>").reasons[None]
    assert read(item(about="")).reasons["item 1"].startswith("not a text: the item has no")
    assert read(message()).reasons[None].startswith("the file is empty")
