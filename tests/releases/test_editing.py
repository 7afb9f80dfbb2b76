"""Pins, boosts and takedowns: what is recorded, what is refused, and what an undo brings back."""

import json
from datetime import UTC, datetime

import pytest

import newsmill
from live_site import DAY, HOUR, Site, article
from newsmill.errors import NewsmillError
from newsmill.releases.editing import Conflict, Editing, NotFound, Refused
from newsmill.serving.editing import editing_of
from newsmill.warehouse.decisions.log import DecisionLog, copy_to_inputs, decide
from newsmill.warehouse.decisions.public_view import PublicView
from newsmill.warehouse.decisions.standings import Standings
from newsmill.warehouse.folder import Folder
from newsmill.warehouse.steering.labels import Label
from newsmill.warehouse.steering.order import Boost, Pin, Steering
from newsmill.warehouse.store import Warehouse
from small_site import command, copy_of, publish_again

END, SECTION = datetime.now(UTC) + DAY, Label("category", "section-1")
PLACEMENTS = {"box": {"length": 3, "without": ["category:section-1"]}}


class Desk(Site):
    def editing(self):
        return Editing(self.warehouse, PublicView(self.warehouse, self.warehouse.releases.last()))

    def standings(self):
        return Standings(self.warehouse, self.warehouse.releases.last())

    def is_public(self, name):
        return self.standings().are_public([name])[0]


@pytest.fixture
def desk(released, tmp_path):
    with Desk(copy_of(released, tmp_path), tmp_path) as desk:
        runs = desk.warehouse.runs
        run = runs.last()
        changed = {"number": run.number + 1, "settings": run.settings | {"placements": PLACEMENTS}}
        runs.create(run.model_copy(update=changed))
        publish_again(desk.warehouse, run=run.number + 1)
        yield desk


def test_standings_follow_pins_and_boosts_and_their_removal(desk):
    standings, editing = desk.standings(), desk.editing()
    editing.pin("a2", 1, END, who="desk")
    editing.pin("a2", 2, END, who="desk")
    editing.pin("a4", 2, END, "box", who="desk")
    editing.boost("Category: Section-1", 3, who="desk")
    standings.follow()
    pins = Pin("a2", 2, END), Pin("a4", 2, END, "box")
    assert standings.steering == Steering(pins, (Boost(SECTION, 3),))
    editing.unpin("a2", who="desk")
    editing.unboost(SECTION, who="desk")
    standings.follow()
    assert standings.steering == desk.standings().steering == Steering(pins[1:])
    assert standings.changes == []


def test_only_takedowns_become_inputs(desk):
    editing, commits = desk.editing(), desk.warehouse.commits
    editing.pin("a2", 1, END, who="desk")
    before = commits.last_number()
    copy_to_inputs(desk.warehouse)
    assert commits.last_number() == before
    editing.withdraw("a3", who="desk")
    copy_to_inputs(desk.warehouse)
    editing.boost(SECTION, 2, who="desk")
    copy_to_inputs(desk.warehouse)
    assert commits.last_number() == before + 1
    assert commits.last().tables["article_versions"].rows == 1


def test_a_decision_that_can_not_hold_is_refused_and_not_recorded(desk):
    editing = desk.editing()
    editing.pin("a2", 1, END, who="night desk")
    editing.withdraw("a6", final=True, who="desk")
    for method, arguments, kind, words in [
        (editing.pin, ("a99", 2, END), NotFound, "No article has the id or URL 'a99'"),
        (editing.pin, ("a3", 2, END - 2 * DAY), Refused, "has passed"),
        (editing.pin, ("a3", 0, END), Refused, "from 1 to 100"),
        (editing.pin, ("a3", 4, END, "box"), Refused, "from 1 to 3, the length of box"),
        (editing.pin, ("a3", 2, END, "bx"), Refused, "no placement 'bx'. There are: box"),
        (editing.pin, ("a3", 1, END), Conflict, "decision 1 of night desk. Pinned a2"),
        (editing.pin, ("a6", 2, END), Conflict, "a6 is cancelled"),
        (editing.unpin, ("a2", "box"), NotFound, "It has one in all lists"),
        (editing.boost, ("categroy:sport", 2), Refused, "Did you mean category"),
        (editing.boost, ("sport", 2), Refused, "field:value"),
        (editing.boost, ("id:a99", 2), NotFound, "No article has the id or URL 'a99'"),
        (editing.boost, ("keyword:" + "x" * 2000, 2), Refused, "at most 2,000"),
        (editing.boost, (SECTION, 0), Refused, "Give a factor"),
        (editing.boost, (SECTION, float("nan")), Refused, "Give a factor"),
        (editing.unboost, (SECTION,), NotFound, "has no boost"),
        (editing.restore, ("a6",), Conflict, "final"),
        (editing.undo, (2,), Conflict, "final"),
        (editing.undo, (0,), NotFound, "no decision 0"),
    ]:
        with pytest.raises(kind, match=words):
            method(*arguments, who="desk")
    assert len(desk.editing().history()) == 2


def test_two_editors_can_not_take_one_position(desk):
    first, second = desk.editing(), desk.editing()
    first.pin("a2", 1, END, who="desk")
    with pytest.raises(Conflict, match="Pinned a2"):
        second.pin("a3", 1, END, who="desk")


def test_a_decision_without_an_effect_for_now_says_why(desk):
    server = desk.serve()
    server.post("articles", {"article_id": "a4", "embargoed_until": END - HOUR})
    server.post("articles", article(20, attributes={"series": "floods", "tier": None}))
    editing = desk.editing()
    editing.withdraw("a2", who="desk")
    assert "once it is restored" in editing.pin("a2", 1, END, who="desk").notes[0]
    assert "hidden until" in editing.pin("a4", 2, END, who="desk").notes[0]
    assert "filters of box" in editing.pin("a3", 1, END, "box", who="desk").notes[0]
    assert "No article has" in editing.boost("category:sprot", 2, who="desk").notes[0]
    assert editing.pin("a6", 2, END, "box", who="desk").notes == []
    assert editing.pin("a20", 3, END, who="desk").notes == []
    assert editing.boost("series:floods", 2, who="desk").notes == []
    with pytest.raises(Conflict, match="never show"):
        editing.pin("a4", 2, END - 2 * HOUR, who="desk")


def test_a_pin_says_if_a_rule_or_an_age_limit_keeps_a_posted_article_out(desk):
    desk.release_with(rules={"blocked_labels": ["ad"]}, placements={"new": {"max_age_hours": 2}})
    server = desk.serve()
    server.post("articles", article(20, category="ad"), article(21, -300), article(22))
    assert "rule blocked_labels" in desk.editing().pin("a20", 1, END, who="desk").notes[0]
    pin = editing_of(server.service).pin
    assert "older than the 2 hours" in pin("a21", 1, END, "new", who="desk").notes[0]
    assert pin("a22", 2, END, "new", who="desk").notes == []


def test_a_withdrawal_that_is_sent_twice_can_still_be_undone(desk):
    editing = desk.editing()
    first, second = (editing.withdraw("a3", who="desk").decision for _ in range(2))
    editing.undo(second.number, who="desk")
    assert (first, desk.is_public("a3")) == (second, True)


def test_an_undo_does_not_lift_a_withdrawal_that_came_while_it_was_made(desk, monkeypatch):
    editing, append = desk.editing(), DecisionLog.append
    editing.withdraw("a3", who="desk")

    def overtaken(*arguments, **fields):
        monkeypatch.setattr(DecisionLog, "append", append)
        desk.editing().withdraw("a3", who="lawyer")
        return append(*arguments, **fields)

    monkeypatch.setattr(DecisionLog, "append", overtaken)
    with pytest.raises(Conflict, match="replaced by decision 2"):
        editing.undo(1, who="desk")
    assert not desk.is_public("a3")


def test_undoing_walks_back_through_a_pins_history(desk):
    editing = desk.editing()
    editing.pin("a2", 1, END, who="desk")
    editing.pin("a2", 5, END, who="desk")
    editing.unpin("a2", who="desk")
    with pytest.raises(Conflict, match="replaced by decision 3"):
        editing.undo(2, who="desk")
    for number, positions in [(3, [5]), (2, [1]), (1, []), (6, [1])]:
        assert editing.undo(number, who="desk").decision.undoes == number
        assert [pin.position for pin in desk.standings().steering.pins] == positions
    with pytest.raises(Conflict, match="already undone, by decision 7"):
        editing.undo(6, who="desk")


def test_a_pin_that_has_ended_is_neither_in_force_nor_brought_back(desk):
    decide(desk.warehouse, "pin", ["a2"], position=1, until=END - 2 * DAY)
    editing = desk.editing()
    assert editing.in_force() == []
    editing.pin("a3", 1, END, who="desk")
    replacing = editing.pin("a2", 2, END, who="desk").decision
    assert editing.undo(replacing.number, who="desk").decision.action == "unpin"


def test_undoing_a_withdrawal_or_a_restoration_brings_back_what_held(desk):
    editing = desk.editing()
    editing.withdraw("a3", who="desk")
    editing.undo(1, who="desk")
    assert (desk.is_public("a3"), editing.in_force()) == (True, [])
    editing.undo(2, who="desk")
    assert not desk.is_public("a3")
    assert [editing.can_undo(decision) for decision in editing.history("a3")] == [
        True,
        False,
        False,
    ]


def test_an_undo_lifts_no_takedown_that_the_agency_made(desk):
    server = desk.serve()
    server.post("articles", {"article_id": "a2", "status": "withheld"})
    editing = desk.editing()
    editing.take_down(["a2", "a3", "a4"], who="desk", why=None)
    server.post("articles", {"article_id": "a3", "status": "withheld"})
    before, since = editing.undo(1, who="desk").notes
    assert ("a2 was already down" in before, "a3 has also been withheld" in since) == (True, True)
    assert [desk.is_public(name) for name in ("a2", "a3", "a4")] == [False, False, True]


def test_the_commands_record_who_and_why(desk, capsys, monkeypatch):
    def do(*words, status=0):
        result = command(capsys, *words, "-w", desk.warehouse.root.address)
        assert result[0] == status, result[1]
        return result[1]

    monkeypatch.setenv("LOGNAME", "login")
    assert "No decision is in force" in do("decisions")
    assert "newsmill undo 1" in do("pin", "a2", "--hours", "2", "--why", "Storm [warning]")
    do("boost", "category:section-1", "--factor", "0.5", "--placement", "box", "--who", "sport")
    do("withdraw", "a3", "--why", "Lawyers")
    assert "login · Storm [warning]" in do("decisions")
    assert "is not a time" in do("pin", "a4", "--until", "tonight", status=2)
    do("unpin", "a2")
    do("unboost", "category:section-1", "--placement", "box")
    assert "Restored a3, undoing decision 3" in do("undo", "3", "--why", "Cleared")
    assert "No decision is in force" in do("decisions")
    recorded = newsmill.open(desk.warehouse.root.address).decisions()
    assert list(recorded["who"][:3]) == ["login", "sport", "login"]
    assert list(recorded["why"].dropna()) == ["Storm [warning]", "Lawyers", "Cleared"]
    do("restore", "a3")
    decide(desk.warehouse, "withdraw", ["a5"])
    assert json.loads(do("decisions", "--article", "a5", "--json"))["number"] == 7


@pytest.fixture
def long_log(tmp_path):
    warehouse = Warehouse(tmp_path / "warehouse", create=True)
    log = DecisionLog(warehouse)
    for number in range(43):
        log.append("withdraw", article_ids=[f"a{number}"])
    return warehouse


def ids_in(warehouse):
    log = DecisionLog(warehouse)
    log.follow()
    return [name for decision in log.all for name in decision.article_ids]


def test_a_long_log_takes_few_reads_and_no_listing(long_log, monkeypatch):
    read, names = Folder.read, []
    monkeypatch.setattr(Folder, "read", lambda *given: names.append(given[1]) or read(*given))
    monkeypatch.delattr(Folder, "names")
    assert ids_in(long_log) == [f"a{number}" for number in range(43)]
    assert len(names) == 4


def test_a_damaged_bundle_loses_no_decision(long_log):
    content = long_log.decisions.read("all.json")
    long_log.decisions.write("all.json", content.replace(b'"a7"', b'"b7"'))
    assert ids_in(long_log) == [f"a{number}" for number in range(43)]


def test_a_lost_record_does_not_pass_for_the_end_of_the_log(long_log):
    for name in ("00000041.json", "00000041.spare"):
        long_log.decisions.remove(name)
    with pytest.raises(NewsmillError, match=r"00000041\.json is gone"):
        ids_in(long_log)
