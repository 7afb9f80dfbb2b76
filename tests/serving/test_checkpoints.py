"""A server saves its state, and a start reads only the log from there on."""

from pathlib import Path

import numpy as np
import pytest

from integration.servers import wait_for
from live_site import READERS, article, click, shown
from newsmill.serving import checkpoints, following
from newsmill.serving.articles.annotator import Annotator
from newsmill.serving.published import Published
from newsmill.warehouse.event_log.log_files import listed
from small_site import LATER, command, publish_again


@pytest.fixture
def saved(site, server):
    """The checkpoint of a server that has been sent a little of everything."""
    server.post("articles", article(20), article(21, like=20))
    server.post("impressions", shown("ann", ["a1", "a20"], 1), shown("u1", ["a2", "a3"], 1))
    server.post("clicks", click("ann", "a20", 2), click("ann", "a4", 3), click("u0", "x", 3))
    server.save()
    return Path(site.warehouse.checkpoints.address, checkpoints.FILE)


def scores(server):
    users = ["ann", *READERS[:5]]
    lists = {user: server.items(user, at=LATER.isoformat()) for user in users}
    return {(u, id, item["reason"]): item["score"] for u in users for id, item in lists[u].items()}


def replayed(server):
    """Count the events that a server has not had from a checkpoint."""
    return server.server_state.unsaved


def is_usable(site):
    return checkpoints.read(Published(site.warehouse, site.warehouse.releases.last())) is not None


def test_a_start_reads_only_the_later_clicks_and_gives_the_same_lists(site, server, saved):
    server.post("clicks", click("ann", "a1", 4))
    restarted = site.serve()
    # Posted articles are always read again.
    assert replayed(restarted) == 1 + 2
    assert scores(restarted) == pytest.approx(scores(server))
    assert restarted.get("/health")["clock"] == server.get("/health")["clock"]
    # The click is credited to a list that only the checkpoint has told of.
    assert restarted.count("a1", "taken", 1) == pytest.approx([1] * 6)
    restarted.post("impressions", shown("u1", ["a2", "a3"], 1))
    assert restarted.count("a2", "views", 1) == pytest.approx([1] * 6)


def test_a_start_analyses_no_text_again(site, saved, monkeypatch):
    monkeypatch.delattr(Annotator, "features")
    assert len({"a20", "a21"} & set(site.serve().ids())) == 1


def test_a_server_saves_by_itself_once_enough_has_come(site, server, monkeypatch):
    monkeypatch.setattr(following, "CHECKPOINT_EVENTS", 3)
    server.post("clicks", *(click(user, "x", 1) for user in READERS[:3]))
    wait_for(lambda: not replayed(server), seconds=60)
    restarted = site.serve()
    assert (replayed(restarted), restarted.count("x", "clicks", 1)[0]) == (0, pytest.approx(3))


def test_a_damaged_checkpoint_is_ignored(site, server, saved):
    whole, rng = saved.read_bytes(), np.random.default_rng(0)
    published = server.server_state.published
    expected = checkpoints.read(published)
    # The archive's directory is at its end, and has no checksum of its own.
    for place in [*rng.integers(len(whole), size=40), *range(len(whole) - 150, len(whole))]:
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 12]) + whole[place + 1 :])
        if found := checkpoints.read(published):
            assert (found.record, found.state.save()) == (expected.record, expected.state.save())
    for content in (b"", whole[:-1], whole[:200] + b"damage" + whole[206:]):
        saved.write_bytes(content)
        assert not is_usable(site)
    restarted = site.serve()
    assert (replayed(restarted), scores(restarted)) == (7, pytest.approx(scores(server)))


def test_the_checkpoint_of_another_release_is_ignored(site, saved):
    assert is_usable(site)
    publish_again(site.warehouse)
    assert not is_usable(site)


def test_a_checkpoint_from_before_a_forget_is_ignored(site, saved, capsys):
    before = saved.read_bytes()
    assert command(capsys, "forget", "ann", "-w", site.warehouse.root.address)[0] == 0
    assert not saved.exists()
    site.warehouse.checkpoints.write(saved.name, before)
    restarted = site.serve()
    assert (restarted.reads("ann"), restarted.count("a20", "clicks", 2).any()) == ([], False)
    restarted.save()
    assert is_usable(site)


def test_clean_removes_the_checkpoint_and_leaves_the_log(site, saved, capsys):
    assert command(capsys, "clean", "-w", site.warehouse.root.address)[0] == 0
    assert (saved.exists(), len(listed(site.warehouse.live))) == (False, 3)


def test_a_checkpoint_that_a_forget_has_overtaken_does_not_stay(site, server, saved, monkeypatch):
    write = checkpoints.write
    monkeypatch.setattr(
        checkpoints, "write", lambda *given: site.warehouse.forgotten.add("ann") or write(*given)
    )
    server.save()
    assert not saved.exists()
    wait_for(lambda: server.service.is_forgotten("ann"), seconds=60)
    server.save()
    assert not saved.exists()


def test_a_cancelled_text_leaves_no_features_in_the_next_checkpoint(server, saved):
    server.post("articles", {"article_id": "a20", "status": "canceled"})
    server.save()
    features = checkpoints.read(server.server_state.published).record.features
    assert [key.split()[0] for key in features] == ["a21"]


def test_the_draft_of_a_killed_server_is_removed(server, saved):
    saved.with_name(".draft").write_bytes(b"half")
    server.save()
    assert list(saved.parent.iterdir()) == [saved]
