"""The decision that undoes another, by bringing back what held before it."""

from datetime import UTC, datetime
from typing import Any

from newsmill.releases.editing.checks import Checks
from newsmill.releases.editing.outcomes import Conflict
from newsmill.warehouse.decisions.log import Decision, DecisionLog
from newsmill.warehouse.decisions.rules import CANCELED, Standing

SETTING = {"action", "article_ids", "label", "placement", "position", "factor", "until"}


def inverse(
    decision: Decision, log: DecisionLog, checks: Checks
) -> tuple[dict[str, Any], list[str]]:
    """Give the new decision's action and fields, and notes on what it leaves as it is."""
    if decision.action == "cancel":
        raise Conflict("number", "A cancellation is final. Publish the article under a new id.")
    if decision.subject:
        return _earlier_setting(decision, log.by_subject[decision.subject]), []
    obstacles = {
        name: _obstacle(decision, name, standing, log.takedowns[name])
        for name, standing in checks.standings(decision.article_ids).items()
    }
    notes = list(filter(None, obstacles.values()))
    if not (ids := [name for name, obstacle in obstacles.items() if not obstacle]):
        raise Conflict("number", " ".join(notes))
    action = "restore" if decision.action == "withdraw" else "withdraw"
    return {"action": action, "article_ids": ids}, notes


def _earlier_setting(decision: Decision, own: list[Decision]) -> dict[str, Any]:
    """`own` are all decisions with its subject."""
    if _setting(own[-1]) != _setting(decision):
        raise Conflict("number", _overtaken(decision, own[-1]))
    place = [other.number for other in own].index(decision.number)
    before = _setting(own[place - 1]) if place else _removal(decision)
    if before == _setting(decision):
        raise Conflict("number", f"Undoing decision {decision.number} would change nothing now.")
    return before


def _setting(decision: Decision) -> dict[str, Any]:
    """A pin or a boost that has ended is as good as removed."""
    has_ended = decision.has_ended(datetime.now(UTC))
    return _removal(decision) if has_ended else decision.model_dump(include=SETTING)


def _removal(decision: Decision) -> dict[str, Any]:
    nothing = dict.fromkeys(["position", "factor", "until"])
    action = "unboost" if decision.label else "unpin"
    return decision.model_dump(include=SETTING) | nothing | {"action": action}


def _obstacle(decision: Decision, name: str, standing: Standing, last: Decision) -> str | None:
    """An undo must not lift a takedown that someone else made, before or since."""
    if standing.status == CANCELED:
        return f"{name} is cancelled, which is final."
    if last.number != decision.number:
        return f"{name}: {_overtaken(decision, last)}"
    if name in decision.already_withheld:
        return f"{name} was already down before this decision. Restore it, if it may be shown."
    is_withheld_since = standing.withheld_at and standing.withheld_at > decision.decided_at
    if decision.action == "withdraw" and is_withheld_since:
        return f"{name} has also been withheld by its source since. Restore it, if it may be shown."
    return None


def _overtaken(decision: Decision, later: Decision) -> str:
    if later.undoes == decision.number:
        return f"Decision {decision.number} is already undone, by decision {later.number}."
    return f"Decision {decision.number} has been replaced by decision {later.number}."
