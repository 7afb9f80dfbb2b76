"""The names that people give their columns. Letter case, spaces and punctuation don't count."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

Names = dict[str, list[str]]


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _names(**others: str) -> Names:
    """List each field's column names by preference. Its own comes first unless listed later."""
    lists = {field: names.split() for field, names in others.items()}
    return {
        field: list(map(plain, names if field in names else [field, *names]))
        for field, names in lists.items()
    }


_ARTICLE_ID = "news_id item_id story_id content_id post_id doc_id document_id artikel_id nid"

ARTICLE_NAMES = _names(
    article_id=f"{_ARTICLE_ID} id guid uuid",
    version="revision",
    status="pub_status publish_status post_status publication_status moderation_state"
    " publication_state",
    published_at="published published_time published_date published_on publish_date publish_time"
    " publication_date publication_time pub_date date_published first_published first_created"
    " post_date created_at created_at_ts creation_timestamp created_date created"
    " date datetime timestamp time datum",
    updated_at="updated modified_at modified last_modified last_modified_time last_updated"
    " date_modified version_created post_modified updated_date changed",
    embargoed_until="embargo_until embargo_date embargo_time embargo_at embargo_end embargoed"
    " embargo sperrfrist",
    expires_at="expires expires_on expire_at expire_date expired_at expiry expiry_date expiry_time"
    " expiration expiration_date expiration_time date_expires valid_until valid_to valid_through"
    " unpublish_at unpublish_on unpublish_date publish_until publish_down available_until"
    " visible_until ablaufdatum gültig_bis",
    language="lang langcode sprache",
    headline="title post_title heading titel überschrift schlagzeile",
    description="abstract summary teaser standfirst lead excerpt post_excerpt subtitle",
    body="body_text text content article_body article_text full_text post_content inhalt",
    body_html="html content_html",
    url="link canonical_url article_url web_url permalink",
    image_url="image thumbnail thumbnail_url",
    sent_at="sent",
    provider="client client_name client_id publisher publisher_name publisher_id site site_name"
    " source_name outlet publication newspaper customer agency domain kunde source",
    urgency="",
    categories="category_str category category_name category_id sections section section_name"
    " ressort rubrik kategorie",
    subjects="subject topics topic subcategories subcategory",
    media_topics="media_topic",
    genres="genre article_type",
    keywords="keyword tags tag schlagworte",
    slugline="",
    countries="country",
    areas="area regions region",
    places="place",
    locations="location",
    creators="creator authors author byline autor",
    contributors="contributor",
    services="service",
    notes="public_notes public_note",
    is_canceled="canceled canceled_at cancelled is_cancelled cancelled_at killed is_killed"
    " killed_at retracted is_retracted retracted_at",
    is_deleted="deleted deleted_at trashed_at removed is_removed removed_at withdrawn is_withdrawn"
    " withdrawn_at gelöscht gelöscht_am geloescht entfernt zurückgezogen zurueckgezogen",
    is_hidden="hidden draft is_draft private is_private unpublished withheld is_withheld"
    " expired is_expired entwurf",
    withheld_by_preset="",
    is_published="is_public public is_active active is_visible visible is_online online",
)


def _with_zones(names: list[str]) -> list[str]:
    """A time in UTC beats its twin in the site's own zone, as `date_gmt` does `date`."""
    return [name + zone for name in names for zone in ("gmt", "utc", "")]


ARTICLE_NAMES |= {
    field: _with_zones(ARTICLE_NAMES[field])
    for field in ("published_at", "updated_at", "embargoed_until", "expires_at")
}

CLICK_TIMES = _with_zones(["clickedat", "clicktimestamp", "clicktime"])
SHOWING_TIMES = _with_zones(["shownat", "impressiontime"])
# These may also say what kind of page or reader it was. Only their values tell which.
VAGUE_EVENT_TYPES = (
    *("eventkind", "eventaction", "behaviortype", "behaviourtype", "behavior", "behaviour"),
    *("activity", "verb", "type", "kind", "feedback", "reaction", "signal", "eventcategory"),
)

LOG_NAMES = _names(
    user_id="user reader_id reader uid customer_id subscriber_id member_id person_id nutzer_id"
    " leser_id nutzer leser customer subscriber member person account_id profile_id",
    anonymous_id="user_pseudo_id visitor_id visitor client_id cookie_id device_id anon_id"
    " browser_id cookie",
    dwell_seconds="dwell dwell_time time_on_page time_spent active_time engaged_time"
    " engaged_seconds verweildauer",
    article_id=f"click_article_id {_ARTICLE_ID} article item story page_id url page_url"
    " page_location context_page_url article_url post document doc artikel page_path content",
    time="clicked_at click_timestamp click_time shown_at impression_time timestamp event_time"
    " event_timestamp ts datetime viewed_at read_at occurred_at"
    " zeitstempel time created_at date datum",
    impression_id="impression request_id",
    request_id="",
    placement="",
    shown_ids="article_ids_inview",
    position="rank slot pos",
    clicked="is_clicked was_clicked is_click has_clicked click geklickt label clicks",
    event_type="event_name event action action_type interaction_type interaction activity_type"
    " hit_type ereignis",
    rating="vote",
)
LOG_NAMES["time"] = _with_zones(LOG_NAMES["time"])
LOG_NAMES["event_type"] += VAGUE_EVENT_TYPES

READER_NAMES = {
    # Beside an `id`, a column such as `subscriber` is an attribute.
    "user_id": [*(n for n in LOG_NAMES["user_id"] if n.endswith("id")), "id"],
    "anonymous_id": LOG_NAMES["anonymous_id"],
    "updated_at": [*ARTICLE_NAMES["updated_at"], "lastchanged", "changedat", "geändertam"],
}
READER_NAMES["user_id"] += LOG_NAMES["user_id"]

DATE_AND_TIME = _names(date="datum", time="time_of_day uhrzeit zeit")
# The stems of further pairs, such as `event_date` and `event_time`.
_STEMS = ("event", "click", "publish", "published", "publication", "embargo", "expiry")
_DAYS_AND_CLOCKS = [
    DATE_AND_TIME,
    *({part: [stem + part] for part in DATE_AND_TIME} for stem in _STEMS),
    *({part: [part + zone] for part in DATE_AND_TIME} for zone in ("utc", "gmt")),
]

# A `state` column may hold a workflow step or a region. Only its values tell which.
STATES = _names(state="workflow_state visibility")

# Editors' notes are not stored, but one may announce an embargo.
EDITORS_NOTES = _names(
    notes="note ed_note ed_notes editor_note editor_notes editors_note editorial_note"
    " editorial_notes internal_note internal_notes notiz"
)

# The lists in which APIs put their rows.
WRAPPERS = (
    *("articles", "items", "stories", "posts", "entries", "events", "clicks"),
    *("data", "results", "result", "records", "rows", "docs"),
)

KNOWN = frozenset(
    name
    for fields in (ARTICLE_NAMES, LOG_NAMES, *_DAYS_AND_CLOCKS, STATES, EDITORS_NOTES)
    for names in fields.values()
    for name in names
)


def match(columns: Iterable[str], names: Names, chosen: Mapping[str, str]) -> dict[str, str]:
    """Map fields to columns. For a field that the user has `chosen`, no other name is tried."""
    present = {plain(column): column for column in columns if plain(column)}
    found = {
        field: present[plain(name)] for field, name in chosen.items() if plain(name) in present
    }
    free = {name: column for name, column in present.items() if column not in found.values()}
    for field, options in names.items():
        if field not in chosen and (name := next((n for n in options if n in free), None)):
            found[field] = free[name]
    return found


def days_and_clocks(columns: list[str]) -> list[tuple[str, str]]:
    """Return the pairs of columns that may hold a date and its time of day."""
    pairs = (match(columns, names, {}) for names in _DAYS_AND_CLOCKS)
    return [(pair["date"], pair["time"]) for pair in pairs if len(pair) == 2]
