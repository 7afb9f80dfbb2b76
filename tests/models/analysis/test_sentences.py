import pytest

from newsmill.models.analysis.sentences import sentences


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("de", "Am 3. Oktober kam Dr. Berg z. B. mit ca. 2,5 Mio. Euro.|Er blieb."),
        ("de", "Der 1. FC Köln feiert zum 25. Jahrestag.|Es gilt ab 1. Jänner nicht mehr."),
        ("de", "Sie kam auf Platz 3.|Zuschauer jubelten.|Es endete 2:1.|Das war 2014.|Regen fiel."),
        ("de", "Die Zahl stieg auf 92.|Der Rest blieb."),
        ("de", "Die K.-o.-Phase beginnt.|2012 war das anders.|30 Teams reisen an.|14 fehlen."),
        ("de", "Er sagte: «Das ist gut. Wir bleiben.»|Dann ging er.|„Kommt er?“, fragte sie."),
        ("de", 'Sie sagte: "Wir bleiben. 2012 gingen wir."|Dann schwieg sie.'),
        (
            "en",
            "Acme Corp. said the U.S. Treasury paid 5.5 pct on Jan. 3.|It is No. 1 in St. Louis.",
        ),
        ("en", 'Sales fell, he said.|"It is bad. We stay."|The shares rose.'),
        ("en", '"Is it?" she asked.|Talks were held in the U.S.|They failed.'),
        ("fr", "M. le maire est venu.|Il a dit « oui ».|Fin."),
        ("zh", "今天下雨。|明天晴。"),
        ("hi", "यह घर है।|वह बड़ा है।"),
        ("xx", "One 😀 two.|Three four."),
    ],
)
def test_sentences_end_at_the_bars(language, marked):
    text = marked.replace("|", "" if language == "zh" else " ")
    assert sentences(text, language) == marked.split("|")


@pytest.mark.parametrize(
    "dateline",
    [
        "Berlin (dpa) - ",
        "Frankfurt am Main/Bonn (dpa/lhe) – ",
        "(Reuters) - ",
        "St. Pölten – ",
        "NEW YORK, March 3 (Reuters) - ",
        "AUSTIN, Texas (AP) — ",
    ],
)
@pytest.mark.parametrize("teaser", [[], ["Es regnet."]])
def test_a_dateline_is_dropped(dateline, teaser):
    text = " ".join([*teaser, f"{dateline}Der Hafen ist zu."])
    assert sentences(text, "de") == [*teaser, "Der Hafen ist zu."]


@pytest.mark.parametrize(
    "text", ["Bonn – Sitz der Behörde – wächst.", "Acme (ACM) rose.", "Ja – gut."]
)
def test_an_aside_is_no_dateline(text):
    assert sentences(text, "de") == [text]


def test_lines_are_joined_only_where_they_were_broken_at_a_margin():
    wrapped = (
        "The port was closed on Monday by the\nHarbour Board after\nstorms.\n    Ships wait\n End"
    )
    assert sentences(wrapped, "en") == [
        "The port was closed on Monday by the Harbour Board after storms.",
        "Ships wait",
        "End",
    ]
    lines = ["A heading that is long enough to fill a line", "Ships " + "wait and " * 20 + "wait."]
    assert sentences("\n".join(lines), "en") == lines


@pytest.mark.parametrize("text", ["", " \n\n"])
def test_blank_text_has_none(text):
    assert sentences(text, "en") == []
