"""What one server has done, another with the same Valkey does not do again."""

import pytest
import valkey

from integration.servers import Valkey, wait_for
from live_site import article, click
from newsmill.serving.articles.annotator import Annotator
from newsmill.serving.interleaving import Trial, reader_key
from newsmill.serving.stores.valkey_store import ValkeyStore
from newsmill.serving.stores.votes import SharedVotes
from newsmill.warehouse.folder import Folder
from newsmill.warehouse.forgotten import Forgotten
from serving.conftest import site  # noqa: F401

# ruff: noqa: F811

TRIAL = ("--set", "serve.interleave=freshness,popularity")


@pytest.fixture
def store_words(tmp_path):
    store = Valkey(tmp_path)
    store.start()
    yield ["--store", store.url]
    store.stop()


def test_a_posted_text_is_analysed_only_by_the_server_that_receives_it(site, monkeypatch):
    one, other = site.serve(), site.serve()
    analysed, features = [], Annotator.features
    monkeypatch.setattr(Annotator, "features", lambda *a: analysed.append(a) or features(*a))
    one.post("articles", article(20), article(21, like=20))
    assert (len({"a20", "a21"} & set(other.ids())), len(analysed)) == (1, 2)


def test_a_reader_votes_once_among_all_servers(site):
    servers = [site.serve(*TRIAL), site.serve(*TRIAL)]
    for one, other in (servers, servers[::-1]):
        other.post("clicks", click("ann", one.ids("ann")[0], 1))
    assert [sum(server.get("/interleaving")["wins"]) for server in servers] == [1, 1]


def test_a_start_removes_the_voters_who_were_forgotten_since_the_last(tmp_path, store_words):
    forgotten = Forgotten(Folder.at(tmp_path / "forgotten"))
    store = ValkeyStore(store_words[1], None, "trial")
    votes = SharedVotes(store, "a:b")
    trial = Trial("ab", votes, forgotten.digest)

    def vote():
        for user in ("ann", "bob"):
            votes.remember(reader_key(forgotten.digest(user)), b"draft")
            votes.settle(reader_key(forgotten.digest(user)), 0)
        return votes.wins()[0]

    wins = [vote()]
    for user in ("ann", "bob"):
        forgotten.add(user)
        forgotten.settle(forgotten.pending())
        trial.catch_up(forgotten.markers())
        wins.append(vote())
    assert wins == [2, 3, 4]


def test_forget_removes_a_voter_and_keeps_the_wins(site, store_words):
    server, forgotten = site.serve(*TRIAL), site.warehouse.forgotten
    server.post("clicks", click("ann", server.ids("ann")[0], 1))
    with valkey.Valkey.from_url(store_words[1]) as client:
        [key] = client.keys("*:voters")
        voter = f"u:{forgotten.digest('ann')[:32]}"
        assert client.hexists(key, voter)
        forgotten.add("ann")
        wait_for(lambda: not client.hexists(key, voter), seconds=20)
    assert sum(server.get("/interleaving")["wins"]) == 1
