import pytest

from newsmill.warehouse.records import Check
from newsmill.warehouse.schemas import METRICS, SEGMENT_METRICS, TRENDING

FAILED = Check(name="beats most read", passed=False, detail="0.1 against 0.3")
PASSED = Check(name="vectors", passed=True, detail="They differ.")
UNJUDGED = Check(name="current release", passed=None, detail="too few clicks")


def score(model, value, low=None, high=None, protocol="next click", metric="ndcg@10", **more):
    cells = protocol, model, metric, value, low, high
    return dict(zip(METRICS.schema.names, cells, strict=True), **more)


def test_a_release_without_tables_still_has_a_report(draft):
    text = draft.text("verdict", off={"metrics": "fewer than 1,000 dated reads"})
    assert draft.path.relative_to(draft.warehouse.root.address).as_posix() == "reports/run-1.html"
    assert text == (
        "Published as release 1 No check could judge this run. "
        "The lists were not compared with “most read”: fewer than 1,000 dated reads."
    )


def test_a_held_back_run_names_the_failure_first_and_the_release_that_stays(draft):
    draft.page(settings={"plsi": {"classes": 64}})
    checks = [PASSED, UNJUDGED, FAILED]
    text = draft.text("verdict", published=False, checks=checks, settings={"plsi": {"classes": 2}})
    assert draft.path.name == "run-2.html"
    assert text.startswith("Held back This run failed 1 check, and was not published. Readers")
    assert "the lists of release 1. ✕ Beats most read: failed. 0.1 against 0.3. The lists" in text
    assert "✓ Vectors: passed. They differ. ? Current release: not judged. Too few clicks." in text
    assert "plsi.classes is 2 (was 64)" in text


def test_a_failed_check_is_published_only_at_first_or_by_force(draft):
    assert "because a first run always is" in draft.text("verdict", checks=[FAILED])
    assert "because it was forced" in draft.text("verdict", checks=[FAILED])
    assert "passed 1 check, and 1 could not" in draft.text("verdict", checks=[PASSED, UNJUDGED])


@pytest.mark.parametrize(
    ("blend", "expected"),
    [
        ((0.5, 0.45, 0.55), "+25% nDCG@10 Clearly ahead of most read."),
        ((0.3, 0.25, 0.35), "−25% nDCG@10 Clearly behind most read."),
        ((0.43, 0.41, 0.45), "+7.5% nDCG@10 Ahead of most read, but the intervals overlap."),
        ((0.2,), "−50% nDCG@10 Behind most read, with no interval to judge by."),
        ((0.4, 0.38, 0.42), "Level with most read."),
    ],
)
def test_only_intervals_that_lie_apart_make_a_lead_clear(draft, blend, expected):
    draft.add(METRICS, [score("blend", *blend), score("most read", 0.4, 0.38, 0.42)])
    assert expected in draft.text("verdict")


def test_each_protocol_is_judged_by_its_headline(draft):
    shown = {"protocol": "impressions"}
    rows = [
        score("blend", 0.1, 0.1, 0.1, **shown),
        score("most read", 0.9, 0.9, 0.9, **shown),
        score("blend", 0.7, 0.69, 0.71, metric="auc", **shown),
        score("most read", 0.6, 0.59, 0.61, metric="auc", **shown),
        score("fixed weights", 0.1, 0.05, 0.15),
        score("most read", 0.2, 0.18, 0.22),
        score("blend", 0.02, protocol="lists"),
        score("most read", 0, protocol="lists"),
    ]
    draft.add(METRICS, rows)
    text = draft.text("verdict")
    assert "better than “most read” in 1 of 3 tests, and clearly worse" in text
    assert "Impressions +0.100 AUC" in text
    assert "Lists +0.020 nDCG@10" in text
    assert "Fixed weights 0.100, most read 0.200" in text


def test_scores_on_synthetic_readers_win_no_praise(draft):
    draft.add(METRICS, [score("blend", 0.9, 0.8, 1), score("most read", 0.1, 0, 0.2)])
    page = draft.page(synthetic=True)
    for part in ("verdict", "models"):
        assert "never evidence of quality" in draft.words(page.get_element_by_id(part))
    assert "clearly" not in draft.words(page.get_element_by_id("verdict")).lower()


def test_models_are_drawn_in_order_on_an_axis_from_zero(draft):
    rows = [
        score("signal: covisits", 0.8),
        score("newest", 0.1),
        score("most read", 0.2),
        score("blend", 0.4, 0.3, 0.6),
        score("reader to reader", float("nan")),
        score("reader to reader", None, metric="mrr"),
    ]
    draft.add(METRICS, rows)
    draft.add(SEGMENT_METRICS, [score("blend", 0.25, segment="new readers")])
    whole, segment = draft.page().find_class("forest")
    assert whole.xpath("tr/th[@scope]/text()") == ["blend", "most read", "newest", "covisits"]
    assert whole.xpath(".//circle/@cx") == ["50.0%", "25.0%", "12.5%", "100.0%"]
    assert [(w.get("x1"), w.get("x2")) for w in whole.find_class("whisker")] == [("37.5%", "75.0%")]
    assert draft.words(segment.getparent()).startswith("New readers")
    assert draft.words(segment).endswith("blend 0.250")


def test_the_blends_notes_and_features_are_shown(draft):
    shares = {f"gain: lists: signal: {n}": n / 105 for n in range(1, 15)}
    draft.add(TRENDING, [], job="blend", counters=shares, notes=["The weights are fixed."])
    page = draft.page()
    text = draft.words(page.get_element_by_id("models"))
    assert "Lists signal: 14 13% signal: 13 12%" in text
    assert text.endswith("signal: 3 3% 2 others 3%")
    assert "The weights are fixed." in draft.words(page.get_element_by_id("verdict"))
    assert "gain" not in draft.words(page.get_element_by_id("jobs"))
