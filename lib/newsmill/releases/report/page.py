"""Gathers a report's parts, and fills the templates with them."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from newsmill.releases.report import inputs, jobs, readers, scores, trouble, verdict, words
from newsmill.releases.report.vector_map import vector_map
from newsmill.settings import differences
from newsmill.warehouse.lookup import Lookup
from newsmill.warehouse.records import Release
from newsmill.warehouse.store import Warehouse

BLOCKED_IDS = "rules.blocked_ids"


def write(warehouse: Warehouse, release: Release, published: bool) -> str:
    """Write the report of a release's run, and give its path. The release need not be stored."""
    lookup = Lookup(warehouse, release)
    before = _release_before(warehouse, release, published)
    protocols, manifests = scores.protocols(lookup.view), jobs.manifests(warehouse, release)
    samples, trending = readers.samples(lookup)
    profile, rejects = inputs.profile(lookup.view), inputs.rejects(lookup.view)
    template = _templates().get_template("page.html")
    html = template.render(
        release=release,
        published=published,
        before=before,
        verdict=verdict.verdict(release, published, before, protocols),
        protocols=protocols,
        gains=jobs.gains(manifests),
        curves=jobs.curves(manifests),
        troubles=trouble.troubles(warehouse, release, before, manifests, rejects, profile),
        profile=profile,
        map=vector_map(lookup),
        readers=samples,
        trending=trending,
        rejects=rejects,
        jobs=manifests,
        kept=[job.key for job in jobs.manifests(warehouse, before) if job in manifests],
        changes=_changed_settings(warehouse, before, release),
    )
    name = warehouse.report(release.trained_run)
    warehouse.root.write(name, html.encode(errors="replace"))
    return f"{warehouse.root.address}/{name}"


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("newsmill.releases.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= words.FILTERS
    return templates


def _release_before(warehouse: Warehouse, release: Release, published: bool) -> Release | None:
    """Return the release that this one replaced, or would have."""
    if not published:
        return warehouse.releases.last()
    earlier = [number for number in warehouse.releases.numbers() if number < release.number]
    return warehouse.releases.get(max(earlier)) if earlier else None


def _changed_settings(warehouse: Warehouse, before: Release | None, release: Release) -> list[str]:
    if before is None:
        return []
    changes = differences(*(warehouse.runs.get(each.run).settings for each in (before, release)))
    # Hide the values, since even a blocked article's id may be confidential.
    return [BLOCKED_IDS if change.startswith(BLOCKED_IDS) else change for change in changes]
