"""Further columns of articles are kept as attributes, however they were saved."""

import pytest

from newsmill.inputs.fields import attributes
from newsmill.warehouse.decisions import versions
from newsmill.warehouse.decisions.versions import VersionFacts
from newsmill.warehouse.steering.labels import Label, matching, parse


def kept(found):
    assert not found.rejects
    return [article["attributes"] for article in found.articles]


def test_values_of_any_type_become_entries():
    given = {"Is Premium": True, "tier": 2.0, "edition": ["North", None, " b "], "x": float("nan")}
    assert attributes.entries(given) == ["is_premium:true", "tier:2", "edition:North", "edition:b"]


def test_columns_and_paths_give_the_same_attributes_in_every_format(read, saved):
    rows = [
        {"id": 1, "title": "A", "IsPremium": True, "edition": ["n", "s"], "access": {"tier": 2}},
        {"id": 2, "title": "B", "IsPremium": False, "edition": None, "access": {"tier": None}},
    ]
    names = ["is_premium", "Edition", "tier = access.tier"]
    assert kept(read(saved(rows), article_attributes=names)) == [
        ["is_premium:true", "edition:n", "edition:s", "tier:2"],
        ["is_premium:false", "edition:", "tier:"],
    ]
    assert kept(read(saved(rows))) == [None, None]


def test_a_file_may_have_them_where_a_posted_article_does(read, saved):
    rows = [{"id": 1, "title": "A", "attributes": {"is_premium": True, "secret": "x"}}]
    assert kept(read(saved(rows), article_attributes=["is_premium"])) == [["is_premium:true"]]


def test_a_json_record_without_the_key_says_nothing_whatever_its_neighbours_say(read, tmp_path):
    (path := tmp_path / "articles.jsonl").write_text(
        '{"id": 1, "title": "A", "paid": true, "access": {"tier": ["x", "y"]}}\n'
        '{"id": 2, "title": "B", "access": {}}\n'
        '{"id": 3, "title": "C", "paid": null, "access": {"tier": []}}\n'
    )
    found = read(path, article_attributes=["paid", "tier = access.tier"])
    assert kept(found) == [["paid:true", "tier:x", "tier:y"], None, ["paid:", "tier:"]]


def test_a_partition_folder_gives_an_attribute(read, tmp_path):
    (folder := tmp_path / "lake/edition=north").mkdir(parents=True)
    (folder / "part.csv").write_text("id,title\n1,A\n")
    assert kept(read(tmp_path / "lake", article_attributes=["edition"])) == [["edition:north"]]


@pytest.mark.parametrize(
    ("yes", "no"),
    [("TRUE", "FALSE"), ("Yes", "No"), ("1.0", "0.0"), ("t", "f"), ("WAHR", "FALSCH"), ("x", "")],
)
def test_the_paywall_is_found_however_it_is_spelt(read, yes, no):
    found = read(f"id,title,paid\n1,A,{yes}\n2,B,{no}\n", article_attributes=["paid"])
    labels = [matching(parse(e) for e in own if e != "paid:") for own in kept(found)]
    assert [Label("paid", "true") in own for own in labels] == [True, False]


def test_a_row_without_a_text_may_set_an_attribute_but_its_empty_cells_remove_none(read):
    found = read("id,title,status,paid\n1,,,true\n2,,withheld,\n", article_attributes=["paid"])
    assert kept(found) == [["paid:true"], None]


def test_each_field_comes_from_the_highest_version_that_names_it():
    given = {3: ["edition:south", "desk:"], 1: ["paid:true", "edition:n", "desk:a"], 4: None}
    facts = [VersionFacts(number, None, attributes=own) for number, own in given.items()]
    assert versions.attributes(facts) == ["edition:south", "paid:true"]
