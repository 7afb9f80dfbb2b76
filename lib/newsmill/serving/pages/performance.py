"""The performance page: how placements and pins do, what gets shown, and the run's report."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, Response

from newsmill.errors import NewsmillError
from newsmill.inputs.settings import InputSettings
from newsmill.ranking.candidates import Moment
from newsmill.ranking.performance.figures import KEPT_DAYS, Figures
from newsmill.ranking.performance.tally import KINDS
from newsmill.releases import report
from newsmill.serving import clock
from newsmill.serving.articles.article_index import ArticleIndex
from newsmill.serving.http.bodies import Refusal
from newsmill.serving.http.operation import HTML, Operation, text
from newsmill.serving.live_figures import LiveFigures
from newsmill.serving.pages.rendering import HEADERS, page
from newsmill.serving.pages.timelines import Count, Period, during, timelines
from newsmill.serving.server_state import ServerState
from newsmill.serving.service import Service, log
from newsmill.warehouse.schemas import PLACEMENT_COUNTS
from newsmill.warehouse.steering.placements import PlacementSettings

PERIODS = {"1": "24 hours", "7": "7 days", "30": "30 days", str(KEPT_DAYS): f"{KEPT_DAYS} days"}
MOST_PLACEMENTS, MOST_PINS = 30, 20

OPERATIONS = {
    "performance": Operation(
        "GET",
        "/newsroom/performance",
        "The performance page",
        "It has the clicks and the click rate of each placement and of pins over time, and how "
        "much of the catalogue is shown.",
        HTML,
        scope="editing",
        query={
            "days": text(
                "The period. The default is 7, or 1 if there are no earlier figures.",
                enum=list(PERIODS),
            )
        },
        errors={503: "The figures can't be read."},
    ),
    "run_report": Operation(
        "GET",
        "/newsroom/report",
        "The run's report",
        "It is that of the run which trained the served models, without the headlines that are "
        "no longer public.",
        HTML,
        scope="editing",
        errors={404: "The report is gone."},
    ),
}


@dataclass(frozen=True)
class Coverage:
    """Of some public articles, how many were shown."""

    shown: int
    articles: int


def add(routes: APIRouter, service: Service) -> None:
    live, thread = LiveFigures(service.loader.spool), ThreadPoolExecutor(1, "performance")

    def gather(server_state: ServerState, moment: Moment, days: str) -> dict[str, Any]:
        try:
            figures = live.of(server_state.published)
        except (NewsmillError, OSError) as error:
            log.warning("Can't count the figures by placement: %s", error)
            cause = "the figures can't be read just now. The server's log says why"
            raise Refusal("warehouse", cause, 503) from None
        return _facts(figures, server_state, moment, days) | {"is_behind": live.is_behind}

    @routes.get("/newsroom/performance")
    async def performance(request: Request) -> Response:
        if (days := request.query_params.get("days", "")) not in ("", *PERIODS):
            raise Refusal("days", f"give one of {', '.join(PERIODS)}")
        await service.catch_up()
        work = thread.submit(gather, service.server_state, service.moment(), days)
        return page("performance.html", request, **await asyncio.wrap_future(work))

    @routes.get("/newsroom/report")
    async def run_report(request: Request) -> Response:
        await service.catch_up()
        html = await asyncio.to_thread(_report, service.server_state, service.moment())
        return HTMLResponse(html, headers=HEADERS)


def _facts(figures: Figures, server_state: ServerState, now: Moment, days: str) -> dict[str, Any]:
    settings, index = server_state.published.settings, server_state.article_index
    counts, last_showings = figures.counts, figures.last_showings
    # In a replay, the server's clock doesn't follow a few events that are far ahead of it.
    newest = (pc.max(times).as_py() for times in (counts["hour"], last_showings["shown_at"]))
    end = max(clock.moment(now.counted), *filter(None, newest), server_state.release.until)
    if not days:
        is_new = counts and pc.min(counts["hour"]).as_py() > end - timedelta(hours=23)
        days = "1" if is_new else "7"
    period = Period.ending(end, int(days), settings[InputSettings].zone)
    counts = during(counts, period)
    placements = timelines(counts, "placement", period, MOST_PLACEMENTS)
    pins = timelines(counts, "article_id", period, MOST_PINS)
    named, total = set(counts["placement"].unique().to_pylist()), Count()
    for row in counts.to_pylist():
        total.add(row)
    return {
        "periods": PERIODS,
        "days": days,
        "period": period,
        "total": total,
        "placements": placements,
        "further": len(named) - len(placements),
        "silent": sorted(settings[PlacementSettings].by_name.keys() - named),
        "kinds": timelines(counts, "kind", period, len(KINDS)),
        "pins": [(id, _headline(index, id, now), own.total) for id, own in pins.items()],
        "has_counts": bool(figures.counts),
        "failure": _failure(server_state),
        **_coverage(last_showings, index, period, now),
    }


def _failure(server_state: ServerState) -> bool:
    """Tell whether the release has logs, and yet no figures of them."""
    published = server_state.published
    return PLACEMENT_COUNTS.name in published.release.off and "histories" in published


def _headline(index: ArticleIndex, article_id: str, now: Moment) -> str | None:
    """Give None for an article that is unknown or not public."""
    number = index.numbers.get(article_id)
    if number is None or not index.are_shown(number, now.public):
        return None
    return index[number].headline or f"Article {article_id}"


def _coverage(
    last_showings: pa.Table, index: ArticleIndex, period: Period, now: Moment
) -> dict[str, Any]:
    everything = np.arange(len(index.ids))
    is_public = index.are_shown(everything, now.public)
    is_new = is_public & (
        index.times["published_at"].array[everything] >= clock.hours(period.start)
    )
    recent = last_showings.filter(pc.field("shown_at") >= period.start)
    was_shown, by_placement = np.zeros(len(everything), bool), Counter[str | None]()
    for row in recent.select(["placement", "article_id"]).to_pylist():
        number = index.numbers.get(row["article_id"], len(everything))
        if number < len(everything) and is_public[number]:
            was_shown[number] = True
            by_placement[row["placement"]] += 1
    whole, new = (
        Coverage(int((was_shown & own).sum()), int(own.sum())) for own in (is_public, is_new)
    )
    return {
        "has_impressions": bool(recent),
        "has_unnamed": recent["placement"].null_count > 0,
        "catalogue": whole,
        "new_articles": new,
        "articles_shown": by_placement,
    }


def _report(server_state: ServerState, now: Moment) -> str:
    warehouse, index = server_state.published.warehouse, server_state.article_index
    run = server_state.release.trained_run
    try:
        html = warehouse.root.read(warehouse.report(run)).decode(errors="replace")
    except FileNotFoundError:
        cause = f"run {run} has no report, or is still writing it. Every newsmill run writes one"
        raise Refusal("report", cause, 404) from None
    public = np.flatnonzero(index.are_shown(np.arange(len(index.ids)), now.public)).tolist()
    return report.with_only(html, {index.ids.ids[n]: index[n].headline for n in public})
