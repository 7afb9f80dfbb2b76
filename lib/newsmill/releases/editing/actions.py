"""Pins, boosts and takedowns: making them, undoing them and listing them."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any

from newsmill.errors import NewsmillError
from newsmill.releases.editing import undoing
from newsmill.releases.editing.checks import Checks
from newsmill.releases.editing.outcomes import Conflict, NotFound, Outcome, Refused, describe, where
from newsmill.warehouse.decisions.log import Action, Decision
from newsmill.warehouse.decisions.public_view import PublicView
from newsmill.warehouse.decisions.rules import CANCELED, WITHHELD
from newsmill.warehouse.steering.labels import ID, ArticleLabels, Label
from newsmill.warehouse.steering.order import MOST_FACTOR
from newsmill.warehouse.store import Warehouse

MAX_WHO, MAX_WHY = 300, 2000
HISTORY = 100


class Editing:
    """An article is given by its id or URL. No placement means all lists.

    A change raises `Refused` if it can't be made. Otherwise the view's standings have it.
    """

    def __init__(
        self, warehouse: Warehouse, view: PublicView, labels: ArticleLabels | None = None
    ) -> None:
        """A server gives its `labels`. Otherwise they are read when they are needed."""
        self.warehouse, self.checks = warehouse, Checks(view, labels)
        self._standings, self._log = view.standings, view.standings.decisions

    def pin(
        self,
        article: str,
        position: int,
        until: datetime,
        placement: str | None = None,
        *,
        who: str,
        why: str | None = None,
    ) -> Outcome:
        """It replaces the article's earlier pin in that placement."""
        name, until = self.checks.article(article), self.checks.end(until)
        self.checks.position(position, placement)
        notes = self.checks.pin_notes(name, until, placement)
        fields: dict[str, Any] = {
            "position": position,
            "until": until,
            "placement": placement or None,
        }
        return Outcome(self._record("pin", who, why, article_ids=[name], **fields), notes)

    def unpin(
        self, article: str, placement: str | None = None, *, who: str, why: str | None = None
    ) -> Outcome:
        is_pinned = any(pin.article_ids == [article] for pin in self._log.pins_and_boosts())
        name = article if is_pinned else self.checks.article(article)
        self._require("pin", name, placement or None)
        return Outcome(
            self._record("unpin", who, why, article_ids=[name], placement=placement or None)
        )

    def boost(
        self,
        label: str | Label,
        factor: float,
        until: datetime | None = None,
        placement: str | None = None,
        *,
        who: str,
        why: str | None = None,
    ) -> Outcome:
        """It replaces the label's earlier boost in that placement."""
        label, until = self.checks.known_label(label), until and self.checks.end(until)
        self.checks.placement(placement)
        if not 1 / MOST_FACTOR <= factor <= MOST_FACTOR:
            cure = "Above 1 it raises the articles, and below 1 it lowers them."
            raise Refused(
                "factor", f"Give a factor from {1 / MOST_FACTOR} to {MOST_FACTOR}. {cure}"
            )
        fields: dict[str, Any] = {"factor": factor, "until": until, "placement": placement or None}
        notes = self.checks.boost_notes(label)
        return Outcome(self._record("boost", who, why, label=str(label), **fields), notes)

    def unboost(
        self, label: str | Label, placement: str | None = None, *, who: str, why: str | None = None
    ) -> Outcome:
        label = self.checks.label(label)
        is_boosted = any(boost.label == str(label) for boost in self._log.pins_and_boosts())
        text = str(label if is_boosted or label.field != ID else self.checks.known_label(label))
        self._require("boost", text, placement or None)
        return Outcome(self._record("unboost", who, why, label=text, placement=placement or None))

    def withdraw(
        self, article: str, *, final: bool = False, who: str, why: str | None = None
    ) -> Outcome:
        """`final` cancels it for good. Otherwise a URL may mean several articles."""
        ids = [self.checks.article(article)] if final else self.checks.articles([article])
        decision = self.take_down(ids, final=final, who=who, why=why)
        twins = self.checks.public_twins(ids)
        notes = [f"These near-duplicates are still public: {', '.join(twins)}."] if twins else []
        return Outcome(decision, notes)

    def take_down(
        self, ids: list[str], *, final: bool = False, who: str, why: str | None
    ) -> Decision:
        """Like `withdraw`, for articles that have been looked up."""
        self._follow()
        action: Action = "cancel" if final else "withdraw"
        # A second tap, or a request that was sent again, must not keep the first from being undone.
        repeated = {"action": action, "article_ids": ids, **signature(who, why)}
        self._log.follow()
        for last in self.history(limit=1):
            if last.model_dump(include=set(repeated)) == repeated:
                return last
        down = [name for name, s in self.checks.standings(ids).items() if s.status == WITHHELD]
        return self._record(action, who, why, article_ids=ids, already_withheld=down)

    def restore(self, article: str, *, who: str, why: str | None = None) -> Outcome:
        ids = self.checks.articles([article])
        if all(standing.status == CANCELED for standing in self.checks.standings(ids).values()):
            raise Conflict("article_id", final_words(ids[0]))
        decision = self.bring_back(ids, who=who, why=why)
        return Outcome(
            decision, self._restore_notes(decision) if decision else ["It was not withheld."]
        )

    def bring_back(self, ids: list[str], *, who: str, why: str | None) -> Decision | None:
        """Restore those of these articles that are withheld."""
        self._follow()
        down = [name for name, s in self.checks.standings(ids).items() if s.status == WITHHELD]
        return self._record("restore", who, why, article_ids=down) if down else None

    def undo(self, number: int, *, who: str, why: str | None = None) -> Outcome:
        """Record the decision that brings back what held before this one."""
        self._standings.follow()
        if not 1 <= number <= len(self._log.all):
            raise NotFound("number", f"There is no decision {number}.")
        inverse = partial(undoing.inverse, self._log.all[number - 1], self._log, self.checks)
        fields, notes = inverse()

        def still_holds() -> None:
            if inverse()[0] != fields:
                raise Conflict("number", "Someone else has just decided about it. Look again.")

        decision = self._record(who=who, why=why, precondition=still_holds, undoes=number, **fields)
        return Outcome(decision, notes + self._restore_notes(decision))

    def can_undo(self, decision: Decision) -> bool:
        with suppress(Conflict):
            return bool(undoing.inverse(decision, self._log, self.checks))
        return False

    def in_force(self) -> list[Decision]:
        """Give the pins, boosts and takedowns that hold, newest first.

        A takedown keeps only those of its articles that no later decision is about.
        """
        held: dict[int, list[str]] = {}
        for name, decision in self._log.takedowns.copy().items():
            if decision.action != "restore":
                held.setdefault(decision.number, []).append(name)
        found = [
            self._log.all[n - 1].model_copy(update={"article_ids": ids}) for n, ids in held.items()
        ]
        return sorted([*found, *self._log.pins_and_boosts()], key=lambda d: -d.number)

    def history(
        self, article: str | None = None, limit: int | None = HISTORY, before: int | None = None
    ) -> list[Decision]:
        """Give the latest decisions, or those about an article's id or below a number."""
        earlier = self._log.all[: None if before is None else max(before - 1, 0)]
        own = (d for d in reversed(earlier) if article is None or article in d.article_ids)
        return list(islice(own, limit))

    def _record(
        self,
        action: Action,
        who: str,
        why: str | None,
        precondition: Callable[[], None] = lambda: None,
        **fields: Any,
    ) -> Decision:
        def check() -> None:
            precondition()
            if action == "pin":
                self._require_free(
                    fields["article_ids"][0], fields["position"], fields["placement"]
                )

        decision = self._log.append(action, check, **signature(who, why), **fields)
        self._follow()
        return decision

    def _follow(self) -> None:
        """Takedowns are applied even if this fails, so nothing unreadable may hold one up."""
        with suppress(NewsmillError, OSError):
            self._standings.follow()

    def _restore_notes(self, decision: Decision) -> list[str]:
        restored = decision.article_ids if decision.action == "restore" else []
        return list(dict.fromkeys(filter(None, map(self.checks.restore_note, restored))))

    def _require(self, kind: str, name: str, placement: str | None) -> None:
        """Refuse to remove a pin or a boost that is not in force."""
        self._log.follow()
        held = self._log.pins_and_boosts()
        placements = [d.placement for d in held if d.subject == (kind, name, d.placement)]
        if not placements:
            field = "article_id" if kind == "pin" else "label"
            raise NotFound(field, f"{name} has no {kind} in force.")
        if placement not in placements:
            others = f"It has one {' and '.join(map(where, placements))}."
            raise NotFound("placement", f"{name} has no {kind} {where(placement)}. {others}")

    def _require_free(self, name: str, position: int, placement: str | None) -> None:
        for pin in self._log.pins_and_boosts():
            if (pin.position, pin.placement) == (position, placement) and pin.article_ids != [name]:
                holder = f"Position {position} is taken, by decision {pin.number} of {pin.who}."
                cure = "Remove that pin, or choose another position."
                raise Conflict("position", f"{holder} {describe(pin, self.checks.zone)} {cure}")


def signature(who: str, why: str | None) -> dict[str, str | None]:
    """Give a decision's `who` and `why`."""
    fields = {}
    for field, text, most in [("who", who, MAX_WHO), ("why", why or "", MAX_WHY)]:
        if len(text) > most:
            raise Refused(field, f"Say {field} in at most {most:,} characters.")
        # A terminal may pass on bytes that are no text.
        fields[field] = text.encode(errors="replace").decode().strip() or None
    return fields


def final_words(article_id: str) -> str:
    return f"{article_id} is cancelled, which is final. Publish it under a new id."
