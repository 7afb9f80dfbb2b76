import gzip
import json

import pytest

from newsmill.errors import InputError
from newsmill.inputs.files import sources
from newsmill.inputs.resources.topic_files import read_overrides, read_tree

URI = "http://cv.iptc.org/newscodes/mediatopic/"
SPORT, CHESS, OLD = "medtop:15000000", "medtop:20000001", "medtop:20000002"


@pytest.fixture
def read(tmp_path):
    def rows(reader, *contents):
        for number, content in enumerate(contents):
            text = content if isinstance(content, str | bytes) else json.dumps(content)
            (tmp_path / f"file{number}").write_bytes(
                text if isinstance(text, bytes) else text.encode()
            )
        return [tuple(row.values()) for row in reader(sources.find(str(tmp_path))).to_pylist()]

    return rows


def test_iptcs_file_gives_each_language_and_keeps_a_retired_topic_without_a_name(read):
    above = {"broader": [f"{URI}15000000"]}
    concepts = [
        {"uri": f"{URI}15000000", "prefLabel": {"en-GB": "sport", "dk": "idræt"}},
        {"qcode": CHESS, "prefLabel": {"de": "Schach", "fr": ""}} | above,
        {"qcode": OLD, "prefLabel": {"de": "Alt"}, "retired": "2016-04-05T12:00:00Z"} | above,
    ]
    assert read(read_tree, gzip.compress(json.dumps({"conceptSet": concepts}).encode())) == [
        (SPORT, None, "da", "idræt"),
        (SPORT, None, "en-GB", "sport"),
        (CHESS, SPORT, "de", "Schach"),
        (OLD, SPORT, None, None),
    ]


def test_flat_lists_are_read_and_files_of_several_languages_are_joined(read):
    chess = {"qcode": CHESS, "broader": SPORT, "retired": None, "definition_en": "A game"}
    english = [{"qcode": SPORT, "broader": None, "en": "sport"}, chess | {"en": "chess"}]
    assert read(read_tree, english, [chess | {"de": "Schach"}]) == [
        (SPORT, None, "en", "sport"),
        (CHESS, SPORT, "de", "Schach"),
        (CHESS, SPORT, "en", "chess"),
    ]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("<html>", "line 1 is not well-formed JSON: download"),
        ({"items": []}, "no conceptSet"),
        ([{"qcode": "genre:Opinion", "en": "opinion"}], "concept 1 lacks a Media Topic's code"),
        ([{"qcode": SPORT}], "no topic has a name"),
        ([{"qcode": SPORT, "broader": SPORT, "en": "sport"}], f"{SPORT} is broader than itself"),
    ],
)
def test_a_faulty_tree_is_refused_with_its_file_and_the_reason(read, content, reason):
    with pytest.raises(InputError, match=f"file0: .*{reason}"):
        read(read_tree, content)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_overrides_are_read_as_a_spreadsheet_saves_them(read, encoding):
    lines = [
        "Topics of the desk;;",
        "Remark;Entity;Topic",
        "; Fußball ;sport",
        ";-;1000000",
        ";;",
        "to do;;weather",
        f';"https://de.wikipedia.org/wiki/K%C3%B6ln_Marathon#Sieger\nSchach";{URI}15000000',
    ]
    assert read(read_overrides, "\r\n".join(lines).encode(encoding)) == [
        ("sport", "Fußball"),
        ("medtop:01000000", None),
        (SPORT, "Köln Marathon"),
        (SPORT, "Schach"),
    ]


def test_a_header_alone_overrides_nothing(read):
    assert read(read_overrides, "topic,entity\n") == []


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("sport,Chess\n", "no header with the columns topic and entity"),
        ("topic,entity\nsport,Chess\n,Go\n", "line 3 has an entity but no topic"),
        ("topic,entity\ncrime, law and justice,Law\n", "line 2: the row has 3 cells"),
        (b"\xd0\xcf\x11\xe0", "save the sheet as CSV"),
    ],
)
def test_faulty_overrides_are_refused_with_their_file_and_line(read, content, reason):
    with pytest.raises(InputError, match=f"file0: .*{reason}"):
        read(read_overrides, content)
