"""NewsML 1: a message of any number of items, each a tree of components."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from newsmill.inputs.fields import embargoes
from newsmill.inputs.fields.statuses import TAKEDOWNS, OwnWords
from newsmill.inputs.files import markup, xml_trees
from newsmill.inputs.files.input_file import File
from newsmill.inputs.files.markup import Element, first_text, local_name, text_of
from newsmill.inputs.records import Output, Record, Unreadable
from newsmill.inputs.wires import concepts, nitf, pictures, wire_items
from newsmill.inputs.wires.concepts import distinct
from newsmill.inputs.wires.pictures import Picture, Terms

Parts = dict[str, list[Element]]

_NOT_THE_STORY = re.compile(
    r"caption|head|title|abstract|summary|teaser|contact|advis|note|comment|credit|copyright"
    rf"|private|internal|confidential|{markup.NON_PUBLIC}",
    re.I,
)
_PRIVATE = re.compile(
    rf"advis|note|comment|contact|private|internal|confidential|{markup.NON_PUBLIC}", re.I
)
_ADVISORY = re.compile(rf"embargo|{_PRIVATE.pattern}", re.I)
_SUMMARY = re.compile(r"abstract|summary|teaser|catch|lead", re.I)
_MAIN = re.compile(r"main|body", re.I)
_KILL = re.compile(r"kill(ed)?|cancel(l?ed)?", re.I)
_REVISION = re.compile(r"^(urn:newsml:[^:]+:[^:]+:.+):(\d+)[AUN]?$", re.I)
_PICTURES = ("photo", "picture", "image")
_PRIVATE_COMPONENTS = "private components"
_OTHER_TYPES = ("advisory", "catalog", "dtd", "schema", "topicset")


def recognises(file: File) -> bool:
    return wire_items.outermost(file) in ("NewsML", "NewsItem")


def read(file: File) -> Iterator[Output]:
    return wire_items.read(file, "NewsML 1", _items(file), _drafts)


def _items(file: File) -> Iterator[tuple[Element, Record]]:
    envelope: Record = {}
    for element in xml_trees.elements(file, ["{*}NewsEnvelope", "{*}NewsItem"], "NewsML"):
        if local_name(element.tag) == "NewsItem":
            yield element, envelope
        else:
            found = _parts(element)
            services = _names(found["NewsService"] + found["NewsProduct"])
            envelope = {"sent_at": first_text(found["DateAndTime"]), "services": services}


def _parts(item: Element) -> Parts:
    """Index the item's own public elements by name, without nested items or the content's."""
    found: Parts = defaultdict(list)
    pending = list(reversed(item))
    while pending:
        element = pending.pop()
        name = local_name(element.tag)
        if name == "NewsComponent" and _PRIVATE.search(_name(element.findall("{*}Role"))):
            found[_PRIVATE_COMPONENTS].append(element)
            continue
        found[name].append(element)
        if name not in ("NewsItem", "DataContent", "Instruction", "Update"):
            pending.extend(reversed(element))
    return found


def _drafts(message: tuple[Element, Record], own: OwnWords) -> wire_items.Drafts:
    item, envelope = message
    found = _parts(item)
    is_killed = any(map(_KILL.fullmatch, _names(found["Instruction"])))
    # `Status` is required and has no default, so an item without one states none.
    word = _name(found["Status"]) or first_text(found["Status"])
    stated = wire_items.stated(word, own, "canceled" if is_killed else None)
    status, (releases, expiries) = stated["status"], _changes(found, own)
    documents, notes = found["DataContent"], _editors_notes(found)
    headline = first_text(found["HeadLine"]) or next(
        filter(None, map(markup.headline, documents)), None
    )
    description = body = body_html = None
    with wire_items.text_faults() as faults:
        description, (body, body_html) = _description(found), _body(found)
    has_body = bool(body or faults)
    addresses = [c.get("Href") for c in found["ContentItem"] if _medium(c) in _PICTURES]
    if not has_body:
        is_embargoed = status == wire_items.EMBARGOED or embargoes.is_announced(headline, notes)
        terms = Terms(status, is_embargoed, *(next(iter(t), None) for t in (releases, expiries)))
        yield from (Picture(address, terms=terms) for address in addresses)
    if (
        expiries
        and not (has_body or addresses or wire_items.holds_back(status))
        and _is_patch(found)
    ):
        headline = description = None  # Only the expiry counts, and the story keeps its text.
    # What is left of a withdrawn story may be only its picture.
    elif status not in TAKEDOWNS:
        _refuse_others(found, has_body, wire_items.holds_back(status))
    article_id, version = _identity(found)
    linked = (Picture(wire_items.web_address([address])) for address in addresses)
    inline = (picture for document in documents for picture in nitf.media(document))
    pages = [c.get("Href") for c in found["ContentItem"] if "html" in _format(c)]
    yield {
        **envelope,
        "article_id": article_id,
        "version": version,
        **stated,
        "published_at": first_text(found["FirstCreated"]),
        "updated_at": first_text(found["ThisRevisionCreated"]) or envelope.get("sent_at"),
        "embargoed_until": releases,
        "expires_at": expiries + [time for data in documents for time in nitf.expiries(data)],
        "language": _name(found["Language"]) or markup.language(item, *found["NewsComponent"]),
        "headline": headline,
        "description": description,
        "body": body,
        "body_html": body_html,
        "url": wire_items.page_address(pages),
        pictures.CANDIDATES: [*linked, *inline],
        embargoes.PRIVATE_NOTES: notes,
        wire_items.FAULTS: faults,
        "provider": next(iter(_parties(found["Provider"])), first_text(found["ProviderId"])),
        "urgency": _name(found["Urgency"]),
        **_labels(found),
    }


def _changes(found: Parts, own: OwnWords) -> tuple[list[str | None], list[str | None]]:
    """Give the times at which the item will become usable, and those at which it will cease to."""
    releases: list[str | None] = []
    expiries: list[str | None] = []
    for change in found["StatusWillChange"]:
        if status := wire_items.stated(_name(change.findall("{*}FutureStatus")), own)["status"]:
            time = first_text(change.iter("{*}DateAndTime"))
            (releases if status == "usable" else expiries).append(time)
    return releases, expiries


def _editors_notes(found: Parts) -> list[str]:
    lines = [
        text
        for line in found["NewsLine"]
        if _ADVISORY.search(_name(line.findall("{*}NewsLineType")))
        for text in line.iter("{*}NewsLineText")
    ]
    notes = map(markup.whole_text, [*found["Comment"], *lines, *found[_PRIVATE_COMPONENTS]])
    return [*notes, *(note for data in found["DataContent"] for note in nitf.editors_notes(data))]


def _is_patch(found: Parts) -> bool:
    is_partial = any(revision.get("Update") in ("A", "U") for revision in found["RevisionId"])
    return is_partial or bool(found["Update"])


def _refuse_others(found: Parts, has_body: bool, holds_back: bool) -> None:
    media = [_medium(content) for content in found["ContentItem"]]
    is_story = has_body or (holds_back and "text" in media)
    if not is_story and (other := next((medium for medium in media if medium != "text"), None)):
        known = other if other in ("graphic", "audio", "video", "animation") else "data"
        raise Unreadable(
            f"not a text: a NewsML 1 {'picture' if other in _PICTURES else known} item"
        )
    if holds_back:
        return
    if (kind := _name(found["NewsItemType"]).lower()) in _OTHER_TYPES:
        raise Unreadable(f"not a text: a NewsML 1 {kind} item")
    if not has_body and (found["NewsItem"] or found["NewsItemRef"]):
        raise Unreadable("not a text: a NewsML 1 package item")
    if not has_body and _is_patch(found):
        raise Unreadable("the revision only patches an earlier one: ask for complete revisions")


def _identity(found: Parts) -> tuple[str, str | None]:
    """Give the item's URN without its revision, and the revision."""
    parts = [first_text(found[name]) or "" for name in ("ProviderId", "DateId", "NewsItemId")]
    version, public = first_text(found["RevisionId"]), first_text(found["PublicIdentifier"])
    if all(parts):
        return ":".join(["urn:newsml", *parts]), version
    if public and (urn := _REVISION.match(public)):
        return urn[1], version or urn[2]
    if article_id := public or parts[2]:
        return article_id, version
    raise Unreadable("the item has no NewsItemId or PublicIdentifier")


def _body(found: Parts) -> tuple[str | None, str | None]:
    """Join the main texts, or else all that belong to the story, with one of any equivalents."""
    texts = [c for c in found["ContentItem"] if _medium(c) == "text"]
    texts = [c for c in texts if not any(map(_NOT_THE_STORY.search, _roles(c)))]
    main = [c for c in texts if any(map(_MAIN.search, _roles(c)))]
    bodies: list[tuple[str | None, str | None]] = []
    chosen: dict[Element, Element] = {}
    for content in main or texts:
        path = [content, *content.iterancestors("{*}NewsComponent")]
        choices = [(p, c) for c, p in pairwise(path) if p.get("EquivalentsList") == "yes"]
        if all(chosen.get(parent, child) is child for parent, child in choices):
            bodies.append(_content(content))
            chosen.update(choices if bodies[-1][0] else [])
    return markup.joined(bodies)


def _content(content: Element) -> tuple[str | None, str | None]:
    data = next(content.iter("{*}DataContent"), None)
    if data is None:
        return None, None
    if len(data):
        return markup.from_document(data)
    notation = "".join(encoding.get("Notation", "") for encoding in content.iter("{*}Encoding"))
    return markup.from_text(markup.decoded(data.text or "", notation))


def _description(found: Parts) -> str | None:
    lines = [
        text
        for line in found["NewsLine"]
        if _SUMMARY.search(kind := _name(line.findall("{*}NewsLineType")))
        and not _PRIVATE.search(kind)
        for text in line.iter("{*}NewsLineText")
    ]
    abstracts = [a for data in found["DataContent"] for a in markup.shown(data, "{*}abstract")]
    summaries = (
        _content(content)[0]
        for content in found["ContentItem"]
        if _medium(content) == "text" and any(map(_SUMMARY.search, _roles(content)))
    )
    return (
        first_text([*lines, *abstracts])
        or next(filter(None, summaries), None)
        or first_text(found["SubHeadLine"])
    )


def _labels(found: Parts) -> Record:
    subjects = found["Subject"] + found["SubjectMatter"] + found["SubjectDetail"]

    def values(*names: str) -> list[str]:
        properties = (p for p in found["Property"] if p.get("FormalName", "").lower() in names)
        return distinct(p.get("Value", "").strip() for p in properties)

    return {
        **concepts.sorted_subjects(("", name) for name in _names(subjects)),
        "categories": distinct([*(s.get("cat") for s in subjects), *values("category")]),
        "genres": _names(found["Genre"]),
        "keywords": distinct([*values("keyword"), *map(text_of, found["KeywordLine"])]),
        "slugline": distinct(map(text_of, found["SlugLine"])),
        "countries": values("country"),
        "areas": values("countryarea", "worldregion"),
        "locations": values("city"),
        "creators": _parties(found["Creator"]) or distinct(map(text_of, found["ByLine"])),
        "contributors": _parties(found["Contributor"]),
    }


def _medium(content: Element) -> str:
    mime = _name(content.findall("{*}MimeType")).lower()
    by_mime = "text" if not mime or re.search("html|nitf|/xml", mime) else mime.partition("/")[0]
    medium = _name(content.findall("{*}MediaType")).lower() or by_mime
    is_marked_up = medium == "complexdata" and re.search("html|nitf", _format(content))
    return "text" if is_marked_up else medium


def _format(content: Element) -> str:
    return " ".join(_names(list(content.iterchildren("{*}Format", "{*}MimeType")))).lower()


def _roles(content: Element) -> list[str]:
    return [_name(part.findall("{*}Role")) for part in content.iterancestors("{*}NewsComponent")]


def _parties(elements: list[Element]) -> list[str]:
    return _names([party for element in elements for party in element.iter("{*}Party")])


def _names(elements: list[Element]) -> list[str]:
    return distinct(element.get("FormalName", "").strip() for element in elements)


def _name(elements: list[Element]) -> str:
    return next(iter(_names(elements)), "")
