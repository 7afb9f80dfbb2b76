"""Pins and boosts hold at once in the stored lists, wherever these leave the warehouse."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow.parquet as pq
import pytest

import newsmill
from drafts import NOW, Draft
from listed import ranked
from newsmill.errors import InputError
from newsmill.releases.delivery import deliver, deliver_takedowns
from newsmill.warehouse import schemas
from newsmill.warehouse.decisions import stored_lists
from newsmill.warehouse.decisions.log import decide
from newsmill.warehouse.event_log.log_reader import LogWriter
from newsmill.warehouse.steering.many_lists import in_pinned_order
from newsmill.warehouse.steering.order import PIN_REASON, with_placed

NEWSLETTER = {
    "length": 2,
    "audience": ["mail:true"],
    "require": ["edition:{reader.edition}"],
    "max_age_hours": 24,
}
SETTINGS = {
    "lists": {"length": 3, "trending_length": 4},
    "rules": {"category_caps": {"Sport": 1}},
    "placements": {"mail": NEWSLETTER},
}
NORTH = {"attributes": ["edition:north"]}
ARTICLES = {name: {} for name in "abcdtxy"} | {
    "c": {"keywords": ["k"]},
    "k": {"keywords": ["k"]},
    "s": {"categories": ["sport"]},
    "z": {"categories": ["sport"]},
    "n": NORTH,
    "o": NORTH | {"published_at": NOW - timedelta(hours=25)},
    "e": {"embargoed_until": datetime(2199, 1, 1, tzinfo=UTC)},
}


class Site:
    """Ann has read t, a near-duplicate of d. A boost of her run had brought k in from 5th."""

    def __init__(self, folder):
        draft, self.folder = Draft(folder / "w"), folder / "site"
        usual, made = (
            {"status": "usable", "published_at": NOW},
            {"settings": SETTINGS, "cutoff": NOW},
        )
        draft.add(
            schemas.ARTICLES, [{"article_id": n, **usual, **own} for n, own in ARTICLES.items()]
        )
        draft.add(schemas.DUPLICATES, [{"article_id": n, "canonical_id": "d"} for n in "dt"])
        draft.add(schemas.BLOCKED, [{"article_id": "x", "rule": "languages"}])
        draft.add(
            schemas.HISTORIES, [{"user_id": "ann", "article_ids": ["t"], "clicked_at": [NOW]}]
        )
        editions = {"ann": "North", "bob": "south"}
        draft.add(
            schemas.READERS,
            [{"user_id": u, "attributes": [f"edition:{e}"]} for u, e in editions.items()],
        )
        ann, bob = ranked("abcyk", user_id="ann"), ranked("sta", user_id="bob")
        rows = [row | {"reason": "Why"} for row in [*bob, *ann[:3], ann[4]]]
        draft.add(schemas.RECOMMENDATIONS, sorted(rows, key=lambda row: -row["rank"]), **made)
        draft.add(schemas.TRENDING, ranked("abcd"), **made)
        mailed = [
            r for u in editions for r in ranked("ab", user_id=u, placement="mail", reason="Why")
        ]
        draft.add(schemas.PLACEMENT_LISTS, mailed, **made)
        draft.release(settings={"delivery": {"folder": str(self.folder)}})
        self.warehouse = draft.warehouse
        self.results = newsmill.open(self.warehouse.root.address)

    def pin(self, article, position=1, **more):
        decide(self.warehouse, "pin", [article], position=position, **more)

    def lists(self, table="recommendations", delivered=False):
        read = self.results.table
        rows = pq.read_table(self.folder / table).to_pandas() if delivered else read(table)
        found = {}
        for user, own in rows.assign(user_id=rows.get("user_id", "")).groupby("user_id"):
            own = own.sort_values("rank")
            assert list(own["rank"]) == list(range(1, len(own) + 1))
            assert own["score"].is_monotonic_decreasing
            found[user] = "".join(own["article_id"])
        return " ".join(found.values())

    def all(self, **how):
        return [self.lists(t, **how) for t in ("recommendations", "trending", "placement_lists")]


UNTOUCHED = ["abc sta", "abcd", "ab ab"]


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.mark.parametrize(
    ("article", "expected"),
    [
        pytest.param("y", ["ayb syt", "aybc", "ab ab"], id="of no edition"),
        pytest.param("c", ["acb sct", "acbd", "ab ab"], id="already listed"),
        pytest.param("n", ["anb snt", "anbc", "an ab"], id="of one reader's edition"),
        pytest.param("o", ["aob sot", "aobc", "ab ab"], id="too old for the placement"),
        pytest.param("d", ["abc sda", "adbc", "ab ab"], id="a near-duplicate is read or listed"),
        pytest.param("z", ["azb tza", "azbc", "ab ab"], id="of a capped category"),
        pytest.param("x", UNTOUCHED, id="barred by the rules"),
        pytest.param("e", UNTOUCHED, id="embargoed"),
        pytest.param("?", UNTOUCHED, id="unknown"),
    ],
)
def test_a_pin_takes_its_place_wherever_nothing_bars_it(site, article, expected):
    site.pin(article, 2)
    assert site.all() == expected
    decide(site.warehouse, "unpin", [article])
    assert site.all() == UNTOUCHED


def test_a_placements_pin_holds_only_there_and_yields_to_a_takedown(site):
    site.pin("n", placement="mail")
    assert site.all() == ["abc sta", "abcd", "na ab"]
    assert list(site.results.recommend("ann", placement="mail")["reason"]) == [PIN_REASON, "Why"]
    decide(site.warehouse, "withdraw", ["n", "a"])
    assert site.all() == ["bc st", "bcd", "b b"]
    assert site.results.recommend("stranger", placement="mail").empty
    with pytest.raises(InputError, match="Give mail"):
        site.results.recommend("ann", placement="male")


def test_a_boost_divides_ranks_and_leaves_no_trace(site):
    decide(site.warehouse, "boost", [], label="keyword:k", factor=3)
    assert site.all() == ["cak sta", "cabd", "ab ab"]
    decide(site.warehouse, "unboost", [], label="keyword:k")
    assert site.all() == UNTOUCHED


def test_delivery_follows_a_pin_its_end_and_a_takedown(site, monkeypatch):
    def delivered():
        deliver_takedowns(site.warehouse, (notes := []).append)
        return notes and site.all(delivered=True)

    deliver(site.warehouse, print)
    site.pin("n", until=(end := datetime.now(UTC) + timedelta(hours=1)))
    assert delivered() == ["nab nst", "nabc", "na ab"]
    assert not delivered()
    monkeypatch.setattr(stored_lists, "datetime", type("Later", (), {"now": lambda zone: end}))
    assert delivered() == UNTOUCHED
    decide(site.warehouse, "withdraw", ["b"])
    assert delivered() == ["ac sta", "acd", "a a"]


def test_a_delivered_pin_goes_once_its_article_fails_the_filter(site):
    site.pin("n", placement="mail")
    deliver(site.warehouse, print)
    assert site.lists("placement_lists", delivered=True) == "na ab"
    writer = LogWriter(site.warehouse, None)
    writer.append("articles", [{"article_id": "n", "attributes": ["edition:"], "updated_at": NOW}])
    writer.sync()
    writer.close()
    deliver_takedowns(site.warehouse, print)
    assert site.lists("placement_lists", delivered=True) == "ab ab"


def test_many_lists_are_pinned_as_one_is():
    rng, lists, positions, expected = np.random.default_rng(1), [], [], []
    for number in range(300):
        pins, others = sorted(rng.integers(1, 9, rng.integers(4))), rng.integers(6)
        own = list(range(len(lists), len(lists) + len(pins) + others))
        expected += with_placed(own[len(pins) :], zip(pins, own, strict=False))
        lists += [number] * len(own)
        positions += [*pins, *[0] * others]
    assert in_pinned_order(np.array(lists), np.array(positions)).tolist() == expected
