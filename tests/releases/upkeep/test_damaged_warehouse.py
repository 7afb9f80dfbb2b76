"""What the commands make of damage and of failing analysis, on the stub jobs."""

from pathlib import Path

import pyarrow as pa

from damaging import first_file, flip
from newsmill.jobs import registry
from newsmill.pipeline.job import job
from newsmill.warehouse.schemas import SEARCH_INDEX, STORIES, Arrays, Model
from small_site import LATER, NOW, table
from stubs.site import ARTICLES, READERS


def file_of(site, name):
    return first_file(site.warehouse, site.warehouse.version(name, site.release.tables[name]))


def test_a_refresh_rebuilds_the_lists_and_a_run_the_model(stubbed):
    flip(path := file_of(stubbed, "recommendations"))
    assert stubbed.attempt("status")[0] == 1
    assert path.name in stubbed.do("refresh", "--until", NOW)
    assert (stubbed.release.number, stubbed.listed()) == (2, ARTICLES)

    (path := file_of(stubbed, "story_classes")).unlink()
    status, printed = stubbed.attempt("refresh", "--until", NOW)
    assert (status, f"{path} is missing. newsmill run rebuilds it." in printed) == (1, True)
    stubbed.do("run", "--until", NOW, settings={"plsi.classes": 2, "plsi.iterations": 2})
    assert (stubbed.release.number, stubbed.readers()) == (3, READERS)
    stubbed.do("clean", "--keep", 1)
    stubbed.do("status")


def test_a_damaged_input_is_named_and_can_be_read_again_from_its_source(stubbed):
    rows = [{"user_id": "new", "article_id": "a2", "clicked_at": NOW}]
    stubbed.do("refresh", "--until", LATER, clicks=rows)
    added = stubbed.warehouse.commits.last().tables["clicks"]
    (path := first_file(stubbed.warehouse, added)).unlink()
    status, printed = stubbed.attempt("run", "--until", LATER)
    assert (status, f"{path} is missing" in printed) == (1, True)
    assert "clean --drop-damaged" in printed

    source = stubbed.folder / "clicks-1.jsonl"
    assert source.name in stubbed.do("clean", "--drop-damaged")
    stubbed.do("run", "--until", LATER, "--clicks", source)
    assert sorted(table(stubbed.warehouse, "clicks")["user_id"]) == ["new", *sorted(READERS)]
    stubbed.do("status")


def test_lists_are_published_without_analysis_that_fails(stubbed, monkeypatch):
    @job(Model("story_centres"), trains=True, optional=True)
    def story_centres() -> Arrays:
        return {}

    @job(STORIES, SEARCH_INDEX, optional=True)
    def stories(story_centres: Arrays) -> tuple[pa.Table, list[str]]:
        raise MemoryError("too many")

    jobs = (*registry.JOBS, story_centres, stories)
    for name in ("JOBS", "RELEASED"):
        monkeypatch.setattr(registry, name, jobs)
    for words in (["run", "--until", NOW], ["refresh", "--until", LATER]):
        assert "stories failed: MemoryError: too many." in stubbed.do(*words, "--name", words[0])
        summary = stubbed.summary(words[0])
        assert (summary["status"], len(summary["failures"])) == ("published", 1)
        assert "MemoryError" in Path(summary["log"]).read_text()
    assert (stubbed.listed(), stubbed.release.off["stories"]) == (ARTICLES, "stories failed")
    assert "stories failed: MemoryError" in stubbed.do("status")

    flip(file_of(stubbed, "story_centres"))
    stubbed.do("refresh", "--until", LATER)
    assert "story_centres" not in stubbed.release.tables
