"""Showings and clicks over a period, arranged for the performance page's tables and charts."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc

from newsmill.releases.report.axis import Axis

HOUR = timedelta(hours=1)
# A chart's axis of time has at most so many labels, which fit on a phone.
LABELS = 4


@dataclass(frozen=True)
class Period:
    """Some hours or days in the newsroom's zone, of which the last is still under way."""

    starts: list[datetime]
    is_hourly: bool

    @classmethod
    def ending(cls, end: datetime, days: int, zone: tzinfo) -> "Period":
        if days == 1:
            last = end.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
            return cls([(last - n * HOUR).astimezone(zone) for n in range(23, -1, -1)], True)
        last = end.astimezone(zone).replace(hour=0, minute=0, second=0, microsecond=0)
        return cls([last - timedelta(days=n) for n in range(days - 1, -1, -1)], False)

    @property
    def start(self) -> datetime:
        return self.starts[0].astimezone(UTC)

    def place(self, hour: datetime) -> int:
        if self.is_hourly:
            return (hour - self.start) // HOUR
        return (hour.astimezone(self.starts[0].tzinfo).date() - self.starts[0].date()).days

    @property
    def names(self) -> list[str]:
        form = "%b, %H:%M" if self.is_hourly else "%b"
        return [f"{start.day} {start.strftime(form)}" for start in self.starts]

    @property
    def middles(self) -> list[float]:
        """Give each step's place on a chart, in percent."""
        return [round(100 * (n + 0.5) / len(self.starts), 2) for n in range(len(self.starts))]

    @property
    def marks(self) -> list[tuple[float, str]]:
        labels = [f"{start:%H:%M}" for start in self.starts] if self.is_hourly else self.names
        step = -(-len(labels) // LABELS)
        return list(zip(self.middles, labels, strict=True))[::-step]


@dataclass
class Count:
    showings: int = 0
    clicks: int = 0
    rated_clicks: int = 0
    """Those in placements that have showings. The others would inflate a rate."""

    def add(self, row: dict) -> None:
        self.showings += row["showings"]
        self.clicks += row["clicks"]
        self.rated_clicks += row["clicks"] * row["is_rated"]

    @property
    def rate(self) -> float | None:
        """In percent."""
        return 100 * self.rated_clicks / self.showings if self.showings else None


@dataclass
class Timeline:
    period: Period
    total: Count = field(default_factory=Count)
    by_place: dict[int, Count] = field(default_factory=lambda: defaultdict(Count))

    def add(self, row: dict) -> None:
        self.total.add(row)
        self.by_place[self.period.place(row["hour"])].add(row)

    @property
    def steps(self) -> list[Count]:
        return [self.by_place[place] for place in range(len(self.period.starts))]

    def click_axis(self) -> Axis:
        # At least three, so that no tick is a fraction of a click.
        return Axis.around([0, 3, *(step.clicks for step in self.steps)], steps=3)

    def rate_axis(self, beside: "Timeline | None" = None) -> Axis:
        steps = self.steps + (beside.steps if beside else [])
        return Axis.around([0, *(step.rate or 0 for step in steps)], steps=3)

    def rate_lines(self, axis: Axis) -> list[list[tuple[float, float]]]:
        """Give points in percent from the top left. A step without showings breaks the line."""
        rates = zip(self.period.middles, (step.rate for step in self.steps), strict=True)
        return [
            [(x, round(100 - axis.place(rate or 0), 2)) for x, rate in run]
            for is_gap, run in groupby(rates, lambda point: point[1] is None)
            if not is_gap
        ]


def during(counts: pa.Table, period: Period) -> pa.Table:
    """Give a period's rows of `placement_counts`, and mark those that count towards rates."""
    counts = counts.filter(pc.field("hour") >= period.start)
    shown = counts.filter(pc.field("showings") > 0)["placement"]
    return counts.append_column("is_rated", pc.is_in(counts["placement"], shown))


def timelines(counts: pa.Table, by: str, period: Period, most: int) -> dict[str, Timeline]:
    """Split the rows of `during` by a column, and give the `most` busiest values in order."""
    counts = counts.filter(pc.field(by).is_valid())
    totals = counts.group_by(by).aggregate([("clicks", "sum"), ("showings", "sum")])
    order = [("clicks_sum", "descending"), ("showings_sum", "descending"), (by, "ascending")]
    names = totals.sort_by(order)[by][:most]
    found = {name: Timeline(period) for name in names.to_pylist()}
    for row in counts.filter(pc.is_in(counts[by], names)).to_pylist():
        found[row[by]].add(row)
    return found
