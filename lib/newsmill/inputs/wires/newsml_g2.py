"""NewsML-G2: a bare item, or a message of any number of them."""

import re
from collections import defaultdict
from collections.abc import Iterator

from newsmill.inputs.fields import embargoes
from newsmill.inputs.fields.statuses import OwnWords
from newsmill.inputs.files import markup, xml_trees
from newsmill.inputs.files.input_file import File
from newsmill.inputs.files.markup import Element, first_text, local_name, text_of
from newsmill.inputs.records import Output, Record, Unreadable
from newsmill.inputs.wires import concepts, nitf, pictures, wire_items
from newsmill.inputs.wires.pictures import Picture, Terms

Properties = dict[str, list[Element]]

_OTHER_ITEMS = {
    "packageItem": "package",
    "conceptItem": "concept or event",
    "knowledgeItem": "knowledge",
    "planningItem": "planning",
    "catalogItem": "catalog",
}
_OTHER_CLASSES = {
    "picture",
    "photo",
    "graphic",
    "video",
    "audio",
    "composite",
    "animated",
    "interactive",
}
_ITEMS = ("newsItem", *_OTHER_ITEMS)
_TAGS = [f"{{*}}{name}" for name in ("sent", "Sent", *_ITEMS)]
_FRAGMENTS = {
    "groupSet": "not a text: a part of a NewsML-G2 package item",
    **dict.fromkeys(
        ("itemMeta", "contentMeta", "contentSet"),
        "only a part of a NewsML-G2 item, without its guid: give the whole newsItem",
    ),
}
_SUMMARY = re.compile(r"teaser|summary|abstract|intro|synthe|^$", re.I)
_SECONDARY = re.compile(r"sub|kicker|short|over|seo", re.I)
_TEXT_TYPE = re.compile(r"^text/|html|nitf")
_BINDING = ("pubStatus", "embargoed", "expires", "edNote")


def recognises(file: File) -> bool:
    return wire_items.outermost(file) in ("newsMessage", *_ITEMS) or (
        xml_trees.root_name(file) in _FRAGMENTS
    )


def read(file: File) -> Iterator[Output]:
    if reason := _FRAGMENTS.get(xml_trees.root_name(file) or ""):
        raise Unreadable(reason)
    return wire_items.read(file, "NewsML-G2", _items(file), _drafts)


def _items(file: File) -> Iterator[tuple[Element, str]]:
    sent = ""
    for element in xml_trees.elements(file, _TAGS, "newsMessage"):
        if local_name(element.tag) in _ITEMS:
            yield element, sent
        else:
            sent = text_of(element)


def _drafts(message: tuple[Element, str], own: OwnWords) -> wire_items.Drafts:
    item, sent = message
    if kind := _OTHER_ITEMS.get(local_name(item.tag)):
        raise Unreadable(f"not a text: a NewsML-G2 {kind} item")
    found = _properties(item)
    if (kind := concepts.term(found["itemClass"])) in _OTHER_CLASSES:
        terms = _terms(found, own)
        for address in (None, *(content.get("href") for content in found["remoteContent"])):
            yield Picture(address, item.get("guid"), terms)
        raise Unreadable(f"not a text: a NewsML-G2 {kind} item")
    if not (guid := item.get("guid", "").strip()):
        raise Unreadable("the item has no guid")
    notes = [*map(markup.whole_text, found["edNote"])]
    notes += [note for xml in found["inlineXML"] for note in nitf.editors_notes(xml)]
    expiries = [time for xml in found["inlineXML"] for time in nitf.expiries(xml)]
    documents = list(filter(markup.is_public, found["inlineXML"]))
    summaries = [d for d in found["description"] if _SUMMARY.search(d.get("role", ""))]
    abstracts = (a for xml in documents for a in markup.shown(xml, "{*}abstract"))
    description = first_text(summaries) or first_text(abstracts)
    headline = _headline(found, documents)
    body = body_html = None
    with wire_items.text_faults() as faults:
        body, body_html = _body(found, documents, description)
    created, updated = first_text(found["firstCreated"]), first_text(found["versionCreated"])
    if not (created or updated):
        created = first_text(found["contentCreated"])
    languages = [language.get("tag") for language in found["language"]]
    yield {
        "article_id": guid,
        "version": item.get("version", "1"),
        **_stated(found, own),
        "published_at": created,
        "updated_at": updated or first_text(found["contentModified"]) or sent,
        "embargoed_until": first_text(found["embargoed"]),
        "expires_at": [*map(text_of, found["expires"]), *expiries],
        "sent_at": sent,
        "language": next(filter(None, languages), markup.language(item)),
        "headline": headline,
        "description": description,
        "body": body,
        "body_html": body_html,
        **_addresses(found, documents, own),
        "provider": next(iter(concepts.codes(found["provider"])), None),
        "urgency": first_text(found["urgency"]),
        **concepts.subjects(found["subject"]),
        "genres": concepts.codes(found["genre"]),
        "keywords": concepts.distinct([text_of(keyword) for keyword in found["keyword"]]),
        "slugline": concepts.distinct(
            [part for line in found["slugline"] for part in _slugs(line)]
        ),
        "locations": concepts.distinct([concepts.place_name(place) for place in found["located"]]),
        "creators": concepts.codes(found["creator"])
        or concepts.distinct([text_of(by) for by in found["by"]]),
        "contributors": concepts.codes(found["contributor"]),
        "services": concepts.codes(found["service"]),
        "notes": concepts.distinct(
            [_note(note) for note in found["edNote"] if markup.is_marked_public(note)]
        ),
        embargoes.PRIVATE_NOTES: notes,
        wire_items.FAULTS: faults,
    }


def _stated(found: Properties, own: OwnWords) -> Record:
    """The standard says that an item without a `pubStatus` is usable."""
    implied = wire_items.EMBARGOED if found["embargoed"] else "usable"
    return wire_items.stated(concepts.term(found["pubStatus"]), own, implied)


def _terms(found: Properties, own: OwnWords) -> Terms:
    """Give what restricts a picture, from its own item or from a link to it."""
    status, notes = _stated(found, own)["status"], map(markup.whole_text, found["edNote"])
    has_notice = embargoes.is_announced(first_text(found["headline"] + found["title"]), notes)
    is_embargoed = status == wire_items.EMBARGOED or has_notice
    return Terms(status, is_embargoed, first_text(found["embargoed"]), first_text(found["expires"]))


def _properties(item: Element) -> Properties:
    """Index the item's metadata and content by name, in one pass. Constrained ones are left out."""
    found: Properties = defaultdict(list)
    for part in item.iterchildren("{*}itemMeta", "{*}contentMeta", "{*}contentSet"):
        for element in part:
            name = local_name(element.tag)
            if name in _BINDING or element.get("pubconstraint") is None:
                found[name].append(element)
    found["description"] = list(filter(markup.is_public, found["description"]))
    return found


def _headline(found: Properties, documents: list[Element]) -> str | None:
    def order(headline: Element) -> tuple[bool, int]:
        rank = headline.get("rank", "")
        is_secondary = bool(_SECONDARY.search(headline.get("role", "")))
        return is_secondary, int(rank) if rank.isdecimal() and len(rank) < 9 else 1

    return (
        first_text(sorted(found["headline"], key=order))
        or next(filter(None, map(markup.headline, documents)), None)
        or first_text(found["title"])
    )


def _body(
    found: Properties, documents: list[Element], description: str | None
) -> tuple[str | None, str | None]:
    for inline in documents:
        # Some agencies escape their markup, or wrap it in CDATA.
        text, html = (
            markup.from_document(inline, description)
            if len(inline)
            else markup.from_text(inline.text or "")
        )
        if text:
            return text, html
    for inline in filter(markup.is_public, found["inlineData"]):
        # dpa's teleprinter rendition ends with the editors' contacts, and doesn't mark them.
        kind = inline.get("contenttype", "text/").lower()
        if _TEXT_TYPE.search(kind) and "7901" not in inline.get("rendition", ""):
            if len(inline):
                text, html = markup.from_document(inline, description)
            else:
                source = markup.decoded(inline.text or "", inline.get("encoding", ""))
                text, html = markup.from_text(source, is_markup="html" in kind)
            if text:
                return text, html
    return None, None


def _addresses(found: Properties, documents: list[Element], own: OwnWords) -> Record:
    """Give the article's own page and its pictures, where the item links to them."""
    pages, linked = [], []
    for link in (*found["remoteContent"], *found["link"]):
        address, kind = link.get("href"), link.get("contenttype", "")
        is_content = local_name(link.tag) == "remoteContent"
        if kind.startswith("image/") or concepts.term(link.findall("{*}itemClass")) == "picture":
            # A link may repeat any property of the item that it points to.
            hints: Properties = defaultdict(list)
            for hint in link.iterdescendants("*"):
                hints[local_name(hint.tag)].append(hint)
            terms = _terms(hints, own)
            linked.append(Picture(wire_items.web_address([address]), link.get("residref"), terms))
        elif link.get("rel", "").endswith(("canonical", "self")) or (is_content and "html" in kind):
            pages.append(address)
    inline = (picture for document in documents for picture in nitf.media(document))
    return {"url": wire_items.page_address(pages), pictures.CANDIDATES: [*linked, *inline]}


def _slugs(line: Element) -> list[str]:
    text, separator = text_of(line), line.get("separator")
    return [part.strip() for part in text.split(separator)] if separator else [text]


def _note(note: Element) -> str | None:
    return markup.from_element(note)[0] if len(note) else text_of(note)
