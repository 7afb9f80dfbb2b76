"""What a decision is checked against: the release's articles, labels and placements."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from itertools import compress

import pyarrow as pa
import pyarrow.compute as pc

from newsmill.inputs.settings import InputSettings
from newsmill.plurals import counted
from newsmill.releases.editing.outcomes import Conflict, NotFound, Refused, minute
from newsmill.releases.upkeep import stored_settings
from newsmill.settings import Section, Settings
from newsmill.warehouse.decisions.arrivals import Arrivals
from newsmill.warehouse.decisions.matching import find
from newsmill.warehouse.decisions.public_view import PublicView
from newsmill.warehouse.decisions.rules import (
    CANCELED,
    EARLIEST,
    USABLE,
    WITHHELD,
    Standing,
)
from newsmill.warehouse.decisions.standings import REPLAY
from newsmill.warehouse.schemas import BLOCKED, FOREVER
from newsmill.warehouse.spam import is_spam
from newsmill.warehouse.steering.filters import Filter
from newsmill.warehouse.steering.labels import (
    ANY,
    ID,
    ArticleLabels,
    Label,
    UnknownField,
    matching,
    parse,
)
from newsmill.warehouse.steering.placements import Placement, PlacementSettings

MAX_POSITION, MAX_LABEL = 100, 2000
SECTIONS = (InputSettings, PlacementSettings)


class Checks:
    def __init__(self, view: PublicView, labels: ArticleLabels | None) -> None:
        self._given_labels = labels
        self._view, self._standings = view, view.standings

    @property
    def zone(self) -> tzinfo:
        return self._settings[InputSettings].zone

    def articles(self, words: list[str]) -> list[str]:
        """Give the articles that these ids or URLs mean."""
        found = find(self._view, [word.strip() for word in words])
        for word in (word for word, ids in found.items() if not ids):
            raise NotFound("article_id", f"No article has the id or URL {word[:200]!r}.")
        return list(dict.fromkeys(name for ids in found.values() for name in ids))

    def article(self, word: str) -> str:
        if len(ids := self.articles([word])) > 1:
            cure = f"Give one of their ids, such as {ids[0]}."
            raise Refused("article_id", f"{word!r} is the address of {len(ids):,} articles. {cure}")
        return ids[0]

    def label(self, given: str | Label) -> Label:
        try:
            return parse(str(given))
        except ValueError as error:
            raise Refused("label", f"That is no label: {error}.") from None

    def known_label(self, given: str | Label) -> Label:
        """An `id` must be an article's, and may be given as its URL."""
        if len(str(given)) > MAX_LABEL:
            raise Refused("label", f"Give a label of at most {MAX_LABEL:,} characters.")
        try:
            self._labels.check((label := self.label(given)).field)
        except UnknownField as error:
            raise Refused("label", str(error)) from None
        is_article = label.field == ID and label.value != ANY
        return Label(ID, self.article(label.value)) if is_article else label

    def placement(self, name: str | None) -> Placement | None:
        known = self._settings[PlacementSettings].by_name
        if name and name not in known:
            cure = f"There are: {', '.join(known)}." if known else "The settings define none."
            raise Refused("placement", f"There is no placement {name[:100]!r}. {cure}")
        return known[name] if name else None

    def position(self, position: int, placement: str | None) -> None:
        own = self.placement(placement)
        most, why = (own.length, f", the length of {placement}") if own else (MAX_POSITION, "")
        if not 1 <= position <= most:
            raise Refused("position", f"Give a position from 1 to {most}{why}.")

    def end(self, until: datetime) -> datetime:
        """A time without a zone is in `inputs.timezone`."""
        if not 1900 <= until.year <= FOREVER.year:
            raise Refused("until", f"Give an end between now and the year {FOREVER.year}.")
        zone, now = until.tzinfo or self.zone, datetime.now(UTC)
        if (until := until.replace(tzinfo=zone).astimezone(UTC)) <= now:
            end, present = minute(until, self.zone), minute(now, self.zone)
            cause = f"The end, {end}, has passed: it is now {present}."
            raise Refused("until", f"{cause} Give a later one.")
        return until

    def standings(self, ids: list[str]) -> dict[str, Standing]:
        rows = (
            self._standings.table()
            .filter(pc.field("article_id").isin(pa.array(ids, pa.string())))
            .to_pylist()
        )
        found = {row.pop("article_id"): Standing(**row) for row in rows}
        return {name: found.get(name, Standing(is_described=False)) for name in ids}

    def pin_notes(self, name: str, until: datetime, placement: str | None) -> list[str]:
        """Say what keeps a pinned article out of the lists. Refuse a pin that could never show."""
        standing, notes = self.standings([name])[name], []
        if standing.status == CANCELED:
            raise Conflict("article_id", f"{name} is cancelled, so no list can show it.")
        if hidden := _hidden_by_time(standing, self.zone):
            if _has_expired(standing) or until <= _start(standing) < FOREVER:
                raise Conflict("article_id", f"A pin would never show {name}. {hidden}")
            notes.append(hidden)
        if standing.status == WITHHELD:
            notes.append("It is withheld, so the pin shows only once it is restored.")
        if rule := self._broken_rule(name, standing):
            notes.append(f"The rule {rule} bars it, and a pin overrides no rule.")
        if (own := self.placement(placement)) and not self._may_admit(own, name):
            notes.append(f"The filters of {placement} leave it out, and a pin overrides no filter.")
        if own and self._is_older(standing, own.max_age_hours):
            limit = f"the {counted(own.max_age_hours, 'hour')} that {placement} allows"
            notes.append(f"It is older than {limit}, and a pin overrides no filter.")
        return notes

    def boost_notes(self, label: Label) -> list[str]:
        return [] if self._labels.having(label) else [f"No article has the label {label} so far."]

    def restore_note(self, name: str) -> str | None:
        """Say what still keeps a restored article from readers."""
        standing = self.standings([name])[name]
        if standing.status != USABLE:
            return "A newer version has arrived, so it returns with the next refresh."
        was_withheld = (pc.field("article_id") == name) & (pc.field("status") == WITHHELD)
        if not (hidden := _hidden_by_time(standing, self.zone)) and self._standings.released.filter(
            was_withheld
        ):
            return "It returns to stored lists and search with the next refresh."
        return hidden

    def public_twins(self, ids: list[str]) -> list[str]:
        """Give these articles' near-duplicates that are public."""
        own = self._view.rows("duplicates", ["canonical_id"], "article_id", ids)
        groups = [row["canonical_id"] for row in own]
        rows = self._view.rows("duplicates", ["article_id"], "canonical_id", groups)
        twins = sorted(row["article_id"] for row in rows)
        return list(compress(twins, self._standings.are_public(twins)))

    def _broken_rule(self, name: str, standing: Standing) -> str | None:
        """The table `blocked` knows near-duplicates, but no article that came after the release."""
        # These load numba, which a takedown must not wait for.
        from newsmill.ranking.rules import RuleSettings
        from newsmill.ranking.steering.blocking import broken_rule

        for row in self._view.rows(BLOCKED.name, ["rule"], "article_id", [name]):
            return str(row["rule"])
        if is_spam(self._view, name):
            return "against spam"
        rules = self._read_settings([RuleSettings])[RuleSettings]
        if self._is_older(standing, rules.max_age_hours):
            return "max_age_hours"
        return broken_rule(self._labels.row(name), rules)

    def _is_older(self, standing: Standing, hours: float) -> bool:
        now, release = datetime.now(UTC), self._standings.release
        present = release.until if release and release.until < now - REPLAY else now
        return bool(hours) and EARLIEST < _start(standing) < present - timedelta(hours=hours)

    def _may_admit(self, placement: Placement, name: str) -> bool:
        """Judge by the labels that depend on no reader and on no other article."""
        require, without = (list(map(parse, own)) for own in (placement.require, placement.without))
        open_fields = {label.field for label in require if "{" in label.value}
        fixed = Filter.of((label for label in require if label.field not in open_fields), without)
        return fixed.admits_one(matching(self._labels.of(name)))

    @cached_property
    def _settings(self) -> Settings:
        return self._read_settings(SECTIONS)

    def _read_settings(self, sections: Sequence[type[Section]]) -> Settings:
        if (release := self._standings.release) is None:
            return Settings(sections)
        return stored_settings.sections_of(self._view.warehouse.runs.get(release.run), sections)

    @cached_property
    def _labels(self) -> ArticleLabels:
        if self._given_labels:
            return self._given_labels
        labels = ArticleLabels(self._view)
        labels.declare(self._settings[InputSettings].attribute_paths)
        # Roughly what servers know, since these labels only lead to a warning or admit a field.
        for row in Arrivals(self._view).posted():
            attributes = [text for text in row.get("attributes") or () if text.partition(":")[2]]
            given = {
                column: value
                for column, value in (row | {"attributes": attributes}).items()
                if value
            }
            labels.revise(labels.row(row["article_id"]) | given)
        return labels


def _start(standing: Standing) -> datetime:
    return max(filter(None, [standing.published_at, standing.embargoed_until]), default=EARLIEST)


def _has_expired(standing: Standing) -> bool:
    return standing.expires_at is not None and standing.expires_at <= datetime.now(UTC)


def _hidden_by_time(standing: Standing, zone: tzinfo) -> str | None:
    if (end := standing.expires_at) and _has_expired(standing):
        return (
            f"It stays hidden, since it expired at {minute(end, zone)}. Give it a later expires_at."
        )
    if (start := _start(standing)) >= FOREVER:
        return "It stays hidden under an embargo that has no end yet."
    return f"It stays hidden until {minute(start, zone)}." if start > datetime.now(UTC) else None
