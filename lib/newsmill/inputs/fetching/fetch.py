"""From a list of feeds to a folder with one file for each entry, holding its page's text."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from multiprocessing.pool import ThreadPool
from pathlib import Path
from urllib.parse import urldefrag

from newsmill.errors import InputError, NewsmillError
from newsmill.inputs.fetching import lists
from newsmill.inputs.fetching.client import Client
from newsmill.inputs.fetching.folder import FeedFolder, FeedState, FeedStore, TrackedEntry
from newsmill.inputs.fetching.settings import FetchSettings
from newsmill.inputs.fetching.transfer import Failure, Refusal, Response
from newsmill.inputs.fields.times import TimeParser
from newsmill.inputs.files import decoding
from newsmill.inputs.records import Unreadable
from newsmill.inputs.settings import InputSettings
from newsmill.inputs.web import entries, pages, prose
from newsmill.inputs.web.entries import Entry
from newsmill.warehouse.decisions.senders import FETCHED, naming_part

THREADS = 8
MAX_TRIES = 5
_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


def fetch(
    feeds: Path, folder: Path, settings: FetchSettings, report: Callable[[str], None]
) -> Counter[str]:
    """Download what is new, and count it. `report` gets a line for each feed and each failure."""
    addresses = lists.addresses(feeds)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Give a folder to download into.") from None
    client = Client(settings)
    visits = [
        Visit(
            address,
            name_of(address, number),
            FeedFolder(folder, address, source_of(address, settings)),
            client,
            settings,
        )
        for number, address in enumerate(addresses, 1)
    ]
    counts: Counter[str] = Counter()
    with ThreadPool(THREADS) as pool:
        try:
            for visit in pool.imap_unordered(Visit.run, visits):
                counts += visit.counts
                for line in visit.lines:
                    report(line)
        except OSError as error:
            raise NewsmillError(f"{folder}: {error.strerror}. Check the folder.") from None
    if counts["feeds failed"] == len(addresses):
        raise NewsmillError(
            f"{feeds}: no feed could be fetched. Check the addresses and the network."
        )
    return counts


def source_of(address: str, settings: FetchSettings) -> str:
    """Give the `source` of a feed's entries. A hash tells apart the own feeds of one host."""
    own = set(map(lists.address_in, settings.own_feeds))
    if own & {address, address.partition("?")[0]}:
        return f"{naming_part(address)} {prose.fingerprint(address)}"
    return FETCHED + naming_part(address)


def _masked(address: str) -> str:
    """Mask the query's values, which may include an API key, since reports end up in logs."""
    path, mark, query = address.partition("?")
    return (
        path
        + mark
        + "&".join(re.sub(r"(?s)^([\w.-]+=)?.*", r"\1…", part) for part in query.split("&") if part)
    )


def name_of(address: str, number: int) -> str:
    """Feeds that differ only in their query are told apart by their place in the list."""
    return f"{_masked(address)} (feed {number})" if "?" in address else address


@dataclass
class Visit:
    """The work on one feed."""

    address: str
    name: str
    folder: FeedStore
    client: Client
    settings: FetchSettings
    counts: Counter[str] = field(default_factory=Counter)
    lines: list[str] = field(default_factory=list)

    def run(self) -> "Visit":
        state = self.folder.load_state()
        try:
            # The user chose this address, so it may be on their own network.
            response = self.client.get(self.address, True, state.conditions)
            if response.status == 200:
                state = self._renewed(state, response)
        except (Failure, Unreadable) as error:
            self._fail("feeds failed", self.name, error)
            return self
        self.counts["feeds fetched" if response.status == 200 else "feeds unchanged"] += 1
        self._complete(state, response.is_private)
        self.folder.save_state(state)
        stored = self.counts["articles written"]
        self.lines.append(f"{self.name}: {stored} of {len(state.stories)} entries new or changed")
        return self

    def _renewed(self, old: FeedState, response: Response) -> FeedState:
        text = decoding.text(response.content, response.headers.get_content_charset())
        # Drop the query, or a link such as "#top" would inherit it, and any API key in it.
        feed = entries.parse(text, response.address.partition("?")[0])
        if feed.fault and not feed.entries:
            raise Unreadable(feed.fault)
        stories: dict[str, TrackedEntry] = {}
        for entry in feed.entries:
            known = old.stories.get(entry.article_id)
            # An entry that changed or reappeared keeps its old text until its page is fetched
            # again.
            page = known.page if known else self.folder.stored(entry.article_id)
            changed = TrackedEntry(entry=entry, page=page, tries_left=MAX_TRIES)
            stories.setdefault(
                entry.article_id, known if known and known.entry == entry else changed
            )
        if feed.fault:
            self.lines.append(f"{self.name}: {feed.fault}")
            return FeedState(stories=stories)
        given = {ask: response.headers.get(name, "") for name, ask in _CONDITIONS.items()}
        conditions = {ask: value for ask, value in given.items() if value and value.isprintable()}
        return FeedState(conditions=conditions, stories=stories)

    def _complete(self, state: FeedState, may_be_private: bool) -> None:
        """Get the pages that are missing, and store each entry."""
        links = {name: urldefrag(s.entry.url or "").url for name, s in state.stories.items()}
        sharers = Counter(links.values())
        for name, tracked in state.stories.items():
            # A page that several entries link to, such as a live blog, is not fetched for any.
            is_own = links[name] and sharers[links[name]] == 1
            if tracked.tries_left and is_own and not prose.is_home_page(links[name]):
                if (
                    self.counts["pages fetched"] + self.counts["pages failed"]
                    < self.settings.max_pages
                ):
                    self._get_page(tracked, links[name], may_be_private)
                elif self.settings.max_pages:
                    self.counts["pages left for the next fetch"] += 1
            entry = _merged(tracked.entry, tracked.page)
            if entry.has_text or entry.is_taken_down:
                self.counts["articles written"] += self.folder.store(entry)

    def _get_page(self, tracked: TrackedEntry, link: str, may_be_private: bool) -> None:
        try:
            tracked.page = _page(self.client.get(link, may_be_private, {}))
        except (Failure, Unreadable) as error:
            tracked.tries_left = (
                0 if isinstance(error, Refusal | Unreadable) else tracked.tries_left - 1
            )
            self._fail("pages failed", _masked(link), error)
        else:
            tracked.tries_left = 0
            self.counts["pages fetched"] += 1

    def _fail(self, counter: str, name: str, error: NewsmillError) -> None:
        self.counts[counter] += 1
        self.lines.append(f"{name}: {error}")


def _page(response: Response) -> Entry:
    if "Content-Type" in response.headers and "html" not in response.headers.get_content_type():
        raise Refusal("it is not a web page")
    text = decoding.text(response.content, response.headers.get_content_charset())
    page = pages.parse(text, response.address)
    fields = {name: value for name, value in page.fields.items() if name != "keywords"}
    # Keep the time as written, so that `inputs.timezone` applies when the folder is ingested.
    readable = (
        time for time in page.published if prose.first_time(TimeParser(InputSettings()), time)
    )
    return Entry(**fields, published=prose.line(next(readable, None)))


def _merged(entry: Entry, page: Entry | None) -> Entry:
    """Merge an entry with its page. The feed's fields win; the page adds the body and the gaps."""
    if page is None or entry.is_taken_down or page.is_taken_down:
        return entry
    gaps = {name: value for name, value in vars(page).items() if not getattr(entry, name)}
    gaps.pop("status", None)
    # The markup goes with its text.
    gaps.pop("body_html", None)
    if entry.updated:
        gaps.pop("published", None)
    # A paywall or a consent notice may leave the page with less than the feed has.
    if len(page.body or "") > len(entry.body or ""):
        gaps |= {"body": page.body, "body_html": page.body_html}
    return replace(entry, **gaps)
