"""NITF outside any NewsML: one document, or many inside a wrapper."""

import hashlib
import re
from collections.abc import Iterator

from newsmill.inputs.fields import embargoes
from newsmill.inputs.fields.statuses import TAKEDOWNS, OwnWords
from newsmill.inputs.files import markup, xml_trees
from newsmill.inputs.files.input_file import File
from newsmill.inputs.files.markup import Element, first_text, text_of
from newsmill.inputs.records import Output, Record
from newsmill.inputs.wires import concepts, pictures, wire_items
from newsmill.inputs.wires.concepts import distinct
from newsmill.inputs.wires.pictures import Picture, Terms


def recognises(file: File) -> bool:
    return wire_items.outermost(file) == "nitf"


def read(file: File) -> Iterator[Output]:
    return wire_items.read(file, "NITF", xml_trees.elements(file, ["{*}nitf"]), _drafts)


def _drafts(document: Element, own_words: OwnWords) -> wire_items.Drafts:
    """Give the new status of a document that this one withdraws, and then its own row."""
    issued = (
        _value(document, "date.issue", "norm")
        or _value(document, "story.date", "norm")
        or _value(document, "pubdata", "date.publication")
    )
    # NITF names no default, so a document without a status states none.
    stated = wire_items.stated(_value(document, "docdata", "management-status"), own_words)
    status = stated["status"]
    release = _value(document, "date.release", "norm")
    other = _value(document, "docdata", "management-doc-idref")
    of_other = wire_items.stated(_value(document, "docdata", "management-idref-status"), own_words)
    if not of_other["status"] and status in TAKEDOWNS:
        of_other = stated
    if other and wire_items.holds_back(of_other["status"]):
        yield {
            "article_id": _story(document, other),
            **of_other,
            "updated_at": issued,
            "embargoed_until": release if of_other["status"] == wire_items.EMBARGOED else None,
        }
    notes, texts = editors_notes(document), _texts(document)
    own = _value(document, "doc-id", "id-string")
    if other and not own and status in TAKEDOWNS:
        return
    article_id = _story(document, own) if own else _digest(issued, texts)
    is_numbered = article_id == _value(document, "du-key", "key")
    is_released = release == issued and status != wire_items.EMBARGOED
    yield {
        "article_id": article_id,
        "version": _value(document, "du-key", "version") if is_numbered else None,
        **stated,
        "published_at": issued,
        "updated_at": issued,
        "embargoed_until": None if is_released else release,
        "expires_at": expiries(document),
        "language": document.get("baselang") or markup.language(document),
        "url": wire_items.page_address(_values(document, "pubdata", "ex-ref")),
        pictures.CANDIDATES: list(media(document)),
        embargoes.PRIVATE_NOTES: notes,
        "provider": first_text(document.iter("{*}distributor"))
        or _value(document, "doc-id", "regsrc")
        or _value(document, "doc.copyright", "holder"),
        "urgency": _value(document, "urgency", "ed-urg"),
        **texts,
        **_labels(document),
    }


def media(document: Element) -> Iterator[Picture]:
    """Give the pictures. Only a caption can say that one is embargoed."""
    for medium in markup.shown(document, "{*}media"):
        captions = map(markup.whole_text, medium.iterchildren("{*}media-caption"))
        terms = Terms(is_embargoed=any(map(embargoes.is_announced, captions)))
        for reference in medium.iter("{*}media-reference"):
            if "image" in (medium.get("media-type"), reference.get("mime-type", "")[:5]):
                yield Picture(wire_items.web_address([reference.get("source")]), terms=terms)


def expiries(document: Element) -> list[str]:
    return _values(document, "date.expire", "norm")


def editors_notes(document: Element) -> list[str]:
    """Give the messages to editors, private or not. Reading the body removes them."""
    notes = (note for note in document.iter("{*}note") if note.get("noteclass") != "footnote")
    messages = [*document.iter("{*}ed-msg"), *notes]
    return [*_values(document, "ed-msg", "info"), *map(markup.whole_text, messages)]


def _texts(document: Element) -> Record:
    headline = markup.headline(document)
    description = first_text(markup.shown(document, "{*}abstract"))
    notes = [note for note in markup.shown(document, "{*}note") if note.get("type") == "pa"]
    body, body_html = None, None
    if document.find("{*}body") is not None:
        body, body_html = markup.from_document(document)
    return {
        "headline": headline,
        "description": description,
        "body": body,
        "body_html": body_html,
        "notes": distinct(map(text_of, notes)),
    }


def _story(document: Element, document_id: str) -> str:
    """An id that is the update key and a number names one version of the key's story."""
    key = _value(document, "du-key", "key")
    if key and re.fullmatch(rf"{re.escape(key)}[_:.-]\d+", document_id):
        return key if _value(document, "du-key", "version") else document_id
    return document_id


def _digest(issued: str | None, texts: Record) -> str:
    content = repr((issued, texts["headline"], texts["body"]))
    return f"nitf:{hashlib.sha256(content.encode()).hexdigest()[:24]}"


def _labels(document: Element) -> Record:
    subjects = [
        subject.get("tobject.subject.refnum")
        or subject.get("tobject.subject.code")
        or subject.get("tobject.subject.type")
        for subject in document.iter("{*}tobject.subject")
    ]
    keywords = [k.get("key") or text_of(k) for k in document.iter("{*}keyword")]
    datelines = list(markup.shown(document, "{*}dateline"))
    places = (
        first_text(line.iter("{*}city")) or first_text(line.iter("{*}location"))
        for line in datelines
    )
    return {
        **concepts.sorted_subjects(("", subject) for subject in distinct(subjects)),
        "categories": _meta(document, "categor|ressort|section")
        or distinct(_values(document, "doc-scope", "scope")),
        "genres": distinct(_values(document, "tobject.property", "tobject.property.type")),
        "keywords": distinct(keywords),
        "slugline": _meta(document, "slug|anpa-keyword"),
        "services": _meta(document, "service"),
        "countries": distinct(_values(document, "evloc", "iso-cc")),
        "areas": distinct(_values(document, "evloc", "state-prov")),
        "places": distinct(_values(document, "evloc", "city")),
        "locations": distinct(places),
        "creators": distinct(
            name for line in markup.shown(document, "{*}byline") for name in _authors(line)
        ),
    }


def _authors(byline: Element) -> list[str]:
    people = distinct(map(text_of, byline.iter("{*}person")))
    # The title follows the name without a space.
    has_title = byline.find("{*}byttl") is not None
    return people or [" ".join((byline.text or "").split()) if has_title else text_of(byline)]


def _meta(document: Element, name: str) -> list[str]:
    return distinct(
        meta.get("content", "").strip()
        for meta in document.iter("{*}meta")
        if re.search(name, meta.get("name", ""), re.I) and markup.is_public(meta)
    )


def _values(document: Element, tag: str, attribute: str) -> list[str]:
    return [element.get(attribute, "").strip() for element in document.iter(f"{{*}}{tag}")]


def _value(document: Element, tag: str, attribute: str) -> str | None:
    return next(filter(None, _values(document, tag, attribute)), None)
