"""Labels, filters and the settings of placements."""

import numpy as np
import pytest

from newsmill.errors import InputError
from newsmill.settings import Settings
from newsmill.warehouse.steering.filters import Filter
from newsmill.warehouse.steering.labels import ArticleLabels, UnknownField, parse
from newsmill.warehouse.steering.placements import Placement, PlacementSettings
from states import Tables, catalogue

ARTICLES = {
    "A": {"categories": ["Sport"], "language": "de-AT", "attributes": ["paid:true", "area:North"]},
    "b": {"categories": ["dpacat:sport", "tv"], "language": "de", "attributes": ["paid:false"]},
    "c": {
        "categories": ["tv"],
        "language": "den",
        "places": ["Bonn"],
        "attributes": ["area:south", "home_town:Zürich"],
    },
    "d": {"urgency": 2, "countries": ["bonn"], "attributes": ["paid:YES", "area:north"]},
}


@pytest.fixture(params=["stored", "revised"])
def labels(request):
    if request.param == "stored":
        return ArticleLabels(Tables(catalogue(ARTICLES)))
    labels = ArticleLabels(Tables(catalogue(dict.fromkeys("bcd", ARTICLES["A"]))))
    for row in ({}, ARTICLES["b"]):
        labels.revise({"article_id": "A", **row})
    for name, row in ARTICLES.items():
        labels.revise({"article_id": name, **row})
    return labels


def admitted(wanted, labels):
    ids = np.array(list(ARTICLES))
    return "".join(ids[wanted.admits(lambda label: np.isin(ids, labels.having(label)), len(ids))])


@pytest.mark.parametrize(
    ("require", "without", "expected"),
    [
        (" Category : SPORT", "", "Ab"),
        ("category:dpacat:sport", "", "b"),
        ("language:de", "", "Ab"),
        ("language:de-at", "", "A"),
        ("region:Bonn", "", "cd"),
        ("urgency:2", "", "d"),
        ("id:A|id:B", "", "A"),
        ("category:sport|category:tv", "", "Abc"),
        ("category:tv|area:south", "", "c"),
        ("area:*", "", "Acd"),
        ("", "paid:true", "bc"),
        ("", "paid:1|area:south", "b"),
        ("area:north", "category:*", "d"),
        ("", "paid:WAHR", "bc"),
        ("", "paid:1.0", "bc"),
        ("paid:N", "", "b"),
        ("", "Home Town:Zu\u0308rich", "Abd"),
    ],
)
def test_a_filter_admits_by_labels(labels, require, without, expected):
    given = (map(parse, filter(None, texts.split("|"))) for texts in (require, without))
    assert admitted(Filter.of(*given), labels) == expected


def test_a_second_filter_only_narrows(labels):
    north, south = (Filter.of([parse(f"area:{area}")]) for area in ("north", "south"))
    assert admitted(north & south, labels) == ""


def test_an_unknown_field_is_named_with_its_cure(labels):
    labels.declare(["Edition"])
    for field in ("paid", "edition", "author"):
        labels.check(field)
    with pytest.raises(UnknownField, match=r"no field 'payd'\. Did you mean paid\?"):
        Placement(without=["payd:true"]).check(labels)
    with pytest.raises(UnknownField, match="no field 'categroy'"):
        Placement(require=["category:{article.categroy}"]).check(labels)


@pytest.mark.parametrize(
    ("placement", "reader", "expected"),
    [
        ({"require": "area:{reader.Home}"}, ["home:North"], "Ad"),
        ({"require": "area:{reader.home}"}, ["home:north", "home:south"], "Acd"),
        ({"require": "area:{reader.home}"}, [], ""),
        ({"require": "area:{reader.home}"}, ["home:*"], ""),
        ({"require": ["paid:false", "paid:{reader.pays}"]}, ["pays:true"], "Abd"),
        ({"require": ["paid:false", "paid:{reader.pays}"]}, [], "b"),
        ({"without": "area:{reader.away}"}, ["away:north"], "bc"),
        ({"without": "area:{reader.away}"}, [], "b"),
        ({"require": "category:{article.category}"}, [], "bc"),
        ({"require": "paid:{reader.Has Paid}"}, ["has_paid:Y"], "A"),
        ({"without": "id:{reader.hidden}"}, ["hidden:A"], "bcd"),
    ],
)
def test_references_are_filled_in_or_else_on_the_safe_side(labels, placement, reader, expected):
    assert admitted(Placement(**placement).filter(reader, labels.of("c")), labels) == expected


def test_an_audience_needs_one_label_of_each_field():
    letter = Placement(audience=["letter:true", "home:north", "home:south"])
    assert letter.is_for(["letter:Yes", "home:South"])
    assert not letter.is_for(["letter:false", "home:south"])
    assert not letter.is_for(["letter:true"])
    assert not Placement().is_for(["letter:true"])


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("[placements.box]\nlenght = 4", r"placements.box.lenght = 4: .* takes length, require"),
        ("[placements]\nlength = 4", r"placements.length = 4: \[placements.NAME\] takes"),
        ("[placements.box]\nrequire = ['sport']", "placements.box.require = .*as field:value"),
        ("[placements.box]\nwithout = ['a:{user.a}']", "as the whole value"),
        ("[placements.box]\naudience = ['a:{reader.a}']", "takes no reference"),
        ("[placements.box]\naudience = 'a:1'\nrequire = 'a:{article.a}'", "under no article"),
        ("[placements.box]\nboosts = {'category:tv' = 0}", "placements.box.boosts = 0"),
        ("[placements.related]", "built-in list"),
        ("[placements.'a box']", "letters, digits"),
    ],
)
def test_a_faulty_placement_is_refused(tmp_path, toml, message):
    (path := tmp_path / "site.toml").write_text(toml)
    with pytest.raises(InputError, match=message):
        Settings([PlacementSettings]).read(path)


def test_placements_stay_in_force_until_a_file_gives_others(tmp_path):
    first, second = Settings([PlacementSettings]), Settings([PlacementSettings])
    first.assign("placements.box.without=paid:true")
    first.assign("placements.box.length=4")
    second.inherit(first.recorded())
    assert second[PlacementSettings].by_name == {"box": Placement(length=4, without=["paid:true"])}
    (path := tmp_path / "site.toml").write_text("[placements.top]")
    second.read(path)
    assert list(second[PlacementSettings].by_name) == ["top"]
