"""The server's time follows the events, so that an old log can be replayed through it."""

from datetime import UTC, datetime, timedelta

EPOCH, HOUR = datetime(1970, 1, 1, tzinfo=UTC), timedelta(hours=1)
# A site whose last event is older than this is a replay, or has been down.
CURRENT_HOURS = 7 * 24
# In a replay an event may lead the clock by the time that so many reads take, within these limits.
LEAD_READS, LEAD_HOURS = 200, (1 / 12, 24)
# So many readers in a row must be further ahead than that before the clock follows them.
QUORUM = 20


def hours(time: datetime) -> float:
    return (time - EPOCH) / HOUR


def moment(hours: float) -> datetime:
    return EPOCH + hours * HOUR


def wall() -> float:
    return hours(datetime.now(UTC))


class Clock:
    def __init__(self, now: float, reads_per_hour: float) -> None:
        self.now = now
        self._lead = min(max(LEAD_READS / max(reads_per_hour, 1), LEAD_HOURS[0]), LEAD_HOURS[1])
        self._ahead: dict[str, float] = {}

    def admit(self, at: float, reader: str) -> float:
        """Give the time at which an event counts. One that is alone far ahead counts as of now."""
        if at > self.now + self._lead and not self.is_current():
            self._ahead[reader] = at
            if len(self._ahead) < QUORUM:
                return self.now
            at = max(min(self._ahead.values()), self.now)
        self._ahead.clear()
        self.now = max(self.now, at)
        return at

    def is_current(self) -> bool:
        """Then the wall clock bounds the events: the routes refuse what is ahead of it."""
        return wall() - self.now < CURRENT_HOURS

    def present(self) -> float:
        return max(self.now, wall()) if self.is_current() else self.now
