"""How contests stand, in figures and in an editor's words."""

import threading
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict

from newsmill.plurals import counted
from newsmill.releases.contests.tally import Tally
from newsmill.releases.contests.verdict import click_sequence, confidence_sequence
from newsmill.warehouse.event_log.contest_log import ContestReader
from newsmill.warehouse.records import Contest, Release, Totals
from newsmill.warehouse.store import Warehouse

Arm = Literal["current", "challenger"]
ARMS: tuple[Arm, Arm] = ("current", "challenger")
# Arms whose difference is surely within this are called alike.
NEGLIGIBLE = 0.02
# Models whose training data end this far apart differ in freshness too.
NOTABLE_HOURS = 1


class ContestResult(BaseModel):
    """How a contest stands. Each pair is of the current lists, and then the challenger."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, defer_build=True)

    contest: int
    state: Literal["running", "paused", "ended"]
    """It is paused while the challenger can't be refreshed."""
    mode: Literal["interleaved", "split"]
    challenger: str
    """A candidate, a release or some settings."""
    started_at: datetime
    hours: float | None
    """In a split, how long each reader's clicks are counted."""
    readers: int
    """All who got a list."""
    counted: list[int]
    """The readers whom each arm has won or, in a split, whose hours are over."""
    clicks: list[int]
    """Their counted clicks."""
    gain: float | None
    """The challenger's lead in readers won or, in a split, in clicks per reader. 0.1 is 10%."""
    low: float
    """The lower end of a 95% interval for the gain. It holds at all looks together."""
    high: float | None
    """The upper end, once there is one."""
    winner: Arm | None
    """The better arm, once that interval leaves out 0."""
    verdict: str
    """The result in a few words."""
    detail: str
    """What the figures say, and anything that should be kept in mind."""


class Scoreboard:
    """Follows the logs of all server processes. Any thread may use it."""

    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse = warehouse
        self._followed: dict[int, tuple[ContestReader, Tally]] = {}
        self._erased = 0
        self._lock = threading.RLock()

    def tally(self, contest: Contest) -> Tally:
        """Bring a contest's tally up to date. After a `forget`, it is counted anew."""
        with self._lock:
            if (erased := self._warehouse.forgotten.settled()) != self._erased:
                self._followed, self._erased = {}, erased
            if contest.number not in self._followed:
                reader = ContestReader(self._warehouse, contest.number)
                self._followed[contest.number] = reader, Tally(contest)
            reader, tally = self._followed[contest.number]
            tally.add(reader.unread())
            return tally

    def results(self, current: Release | None, most: int | None = None) -> list[ContestResult]:
        """Give the newest first."""
        contests = map(
            self._warehouse.contests.get, self._warehouse.contests.numbers()[::-1][:most]
        )
        with self._lock:
            return [result(contest, self._totals(contest), current) for contest in contests]

    def _totals(self, contest: Contest) -> Totals:
        if contest.totals is None:
            return self.tally(contest).totals
        self._followed.pop(contest.number, None)
        return contest.totals


def result(contest: Contest, totals: Totals, current: Release | None) -> ContestResult:
    challenge = current.challenge if current else None
    challenge = challenge if challenge and challenge.contest == contest.number else None
    is_split, (old, new) = contest.mode == "split", totals.clicks
    least, most = (
        click_sequence([new, old], totals.squares[::-1])
        if is_split
        else confidence_sequence(new, old)
    )
    # Chance gives one arm of a split more readers, which is no gain.
    sizes = max(totals.counted[1], 1) / max(totals.counted[0], 1) if is_split else 1
    found = ContestResult(
        contest=contest.number,
        state="ended" if challenge is None else "paused" if challenge.is_paused else "running",
        **contest.model_dump(include={"mode", "challenger", "started_at"}),
        hours=contest.hours if is_split else None,
        **totals.model_dump(exclude={"squares"}),
        gain=new / old / sizes - 1 if old else None,
        low=_gain(least),
        high=_gain(most) if most < 1 else None,
        winner=ARMS[least > 0.5] if least > 0.5 or most < 0.5 else None,
        verdict="",
        detail="",
    )
    found.verdict, sentences = _verdict(found), [_evidence(found)]
    if challenge and challenge.is_paused:
        sentences.append(
            "It is paused, and everyone gets the current lists: the challenger failed."
        )
    if abs(lead := contest.lead_hours) >= NOTABLE_HOURS:
        newer, side = ("newer", "for") if lead > 0 else ("older", "against")
        sentences.append(
            f"At the start, the challenger's models were {abs(lead):,.1f} hours {newer} than the "
            f"current ones, which counts {side} it."
        )
    if challenge and not contest.changes and challenge.beside_run != contest.trained_run:
        sentences.append(
            "The current lists have been trained again since the start, and the challenger has "
            "not, which counts against it."
        )
    found.detail = " ".join(sentences)
    return found


def _gain(share: float) -> float:
    return share / max(1 - share, 1e-9) - 1


def _verdict(found: ContestResult) -> str:
    if found.winner:
        is_new = found.winner == "challenger"
        return "The challenger is better" if is_new else "The current lists are better"
    if found.high is not None and max(found.high, -found.low) <= NEGLIGIBLE:
        return "The two are as good as each other"
    return "It ended without a winner" if found.state == "ended" else "Too early to tell"


def _evidence(found: ContestResult) -> str:
    if not any(found.counted):
        if found.hours:
            hours = counted(found.hours, "hour")
            return f"Nothing is counted until {hours} after a reader's first list."
        return "No reader has clicked on a shared list yet."
    if found.gain is None or found.high is None or found.low <= -1:
        return "Too few readers have clicked to say how large the difference is."
    won = "got {} clicks per reader" if found.hours else "won {} readers"
    return (
        f"The challenger {won.format(_more(found.gain))} than the current lists. "
        f"Allowing for chance, the truth lies between {_more(found.low)} and {_more(found.high)}."
    )


def _more(gain: float) -> str:
    return f"{abs(gain):,.{int(abs(gain) < 0.1)}%} {'fewer' if gain < 0 else 'more'}"
