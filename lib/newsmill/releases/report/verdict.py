"""The report's verdict: the run's outcome, and whether its lists beat "most read"."""

from dataclasses import dataclass
from typing import Literal

from newsmill.plurals import counted
from newsmill.releases.report.scores import MOST_READ, OURS, Protocol, Score
from newsmill.warehouse.records import Release

Tone = Literal["good", "bad", "unsure"]


@dataclass(frozen=True)
class Contest:
    """The served model against the most-read baseline, on one protocol's headline metric."""

    protocol: Protocol
    model: str
    ours: Score
    theirs: Score

    @property
    def tone(self) -> Tone:
        """The result is good or bad only if the confidence intervals don't overlap."""
        ours, theirs = self.ours.interval, self.theirs.interval
        if ours and theirs and ours[0] > theirs[1]:
            return "good"
        return "bad" if ours and theirs and ours[1] < theirs[0] else "unsure"

    @property
    def margin(self) -> str:
        gap = self.ours.value - self.theirs.value
        # Show AUC as a difference: chance level is 0.5, so a ratio would say little.
        if self.protocol.headline == "auc" or self.theirs.value <= 0:
            return f"{gap:+.3f}".replace("-", "−")
        share = gap / self.theirs.value
        return (f"{share:+.1%}" if abs(share) < 0.1 else f"{share:+,.0%}").replace("-", "−")

    @property
    def finding(self) -> str:
        if self.ours.value == self.theirs.value:
            return "Level with most read"
        side = "ahead of" if self.ours.value > self.theirs.value else "behind"
        if self.tone != "unsure":
            return f"Clearly {side} most read"
        has_intervals = self.ours.interval and self.theirs.interval
        doubt = "but the intervals overlap" if has_intervals else "with no interval to judge by"
        return f"{side.capitalize()} most read, {doubt}"


@dataclass(frozen=True)
class Verdict:
    tone: Tone
    title: str
    outcome: str
    quality: str
    contests: list[Contest]


def verdict(
    release: Release, published: bool, before: Release | None, protocols: list[Protocol]
) -> Verdict:
    contests = [contest for protocol in protocols if (contest := _contest(protocol))]
    return Verdict(*_outcome(release, published, before), _quality(release, contests), contests)


def _contest(protocol: Protocol) -> Contest | None:
    theirs = protocol.score(MOST_READ)
    for model in [protocol.ranker] if protocol.ranker in OURS else OURS:
        if theirs and (ours := protocol.score(model)):
            return Contest(protocol, model, ours, theirs)
    return None


def _outcome(release: Release, published: bool, before: Release | None) -> tuple[Tone, str, str]:
    failed = sum(check.passed is False for check in release.checks)
    failures, title = counted(failed, "check"), f"Published as release {release.number}"
    if not published and all(check.passed is not False for check in release.checks):
        return "good", "Candidate", "This run failed no check, and is not yet published."
    if not published:
        stays = f" Readers still get the lists of release {before.number}." if before else ""
        return "bad", "Held back", f"This run failed {failures}, and was not published.{stays}"
    if failed:
        why = "it was forced" if before else "a first run always is"
        outcome = f"This run failed {failures}. It was published because {why}."
        return "bad", f"{title}, with a warning", outcome
    passed = sum(check.passed is True for check in release.checks)
    if not passed:
        return "unsure", title, "No check could judge this run."
    unjudged = len(release.checks) - passed
    rest = f", and {unjudged} could not be judged" if unjudged else ""
    return "good", title, f"This run passed {counted(passed, 'check')}{rest}."


def _quality(release: Release, contests: list[Contest]) -> str:
    if release.synthetic:
        return (
            "The readers are synthetic. They test the machinery, and a score on them is never "
            "evidence of quality."
        )
    if not contests:
        reason = f": {release.off['metrics']}" if "metrics" in release.off else ""
        return f"The lists were not compared with “most read”{reason}."
    tones = [contest.tone for contest in contests]
    findings = [
        f"clearly {word} than “most read” in {_some_of(tones.count(tone), len(tones))}"
        for tone, word in (("good", "better"), ("bad", "worse"))
        if tone in tones
    ]
    if not findings:
        return "The held-out clicks can't tell its ranking apart from “most read”."
    return f"On held-out clicks, it ranks {', and '.join(findings)}."


def _some_of(count: int, tests: int) -> str:
    if count < tests:
        return f"{count} of {tests} tests"
    return {1: "the one test", 2: "both tests"}.get(tests, f"all {tests} tests")
