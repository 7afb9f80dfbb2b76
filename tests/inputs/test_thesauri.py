import gzip
import json

import pytest

from newsmill.errors import InputError
from newsmill.inputs.files import sources
from newsmill.inputs.resources import thesauri

DATA_ADJ = """\
  1 A licence.
00000010 00 a 01 good 0 003 & 00000020 a 0000 ! 00000030 a 0101 + 00000099 n 0101 | a gloss
00000020 00 s 03 fine(p) 0 dandy 0 all_right 0 000 | a gloss
00000030 00 a 01 bad 0 000 | a gloss
"""
COUNTS = """\
fine%1:21:00:: 1 9
fine%5:00:00:good:00 1 2
good%1:07:00:: 1 2
good%3:00:01:: 1 9
legal%3:01:00:: 1 3
pay%2:40:00:: 1 2
"""
GERMAN = """\
# OpenThesaurus
günstig;gelungen (ugs.; selten);von Vorteil;(sehr) gut;toll (ironisch)
Haus;Gebäude
sichern;retten
"""
ENTRY = {
    "word": "bon",
    "lang_code": "fr",
    "pos": "adj",
    "antonyms": [{"word": "mauvais"}],
    "forms": [{"form": "bonne"}, {"form": "fr-adj", "tags": ["inflection-template"]}],
    "senses": [
        {"synonyms": [{"word": "doux"}, {"word": "comme il faut"}]},
        {"synonyms": [{"word": "naïf"}], "tags": ["ironic"]},
    ],
}
LINES = f"{json.dumps(ENTRY)}\n{json.dumps(ENTRY | {'pos': 'noun', 'word': 'ticket'})}\n"
FRENCH = {
    ("fr", "bon", "mauvais", "antonym"),
    ("fr", "bon", "doux", "synonym"),
    ("fr", "bon", "bonne", "form"),
}


@pytest.fixture
def read(tmp_path):
    def read(files):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        parts = thesauri.parts(sources.find(str(tmp_path)))
        return [row for part in parts for row in thesauri.rows(part)]

    return read


def test_wordnet_gives_synonyms_similars_and_antonyms(read):
    assert set(read({"any": DATA_ADJ})) == {
        ("en", "fine", "dandy", "synonym"),
        ("en", "good", "fine", "synonym"),
        ("en", "good", "dandy", "synonym"),
        ("en", "good", "bad", "antonym"),
    }


def test_its_folder_adds_forms_and_homographs(read):
    files = {"adj.exc": "worse bad\n", "verb.exc": "paid pay\n", "index.noun": "other"}
    rows = read({"data.adj": DATA_ADJ, "cntlist.rev": COUNTS + "pay%2:41:00:: 2 6\n", **files})
    homographs = {word for _, word, _, relation in rows if relation == "homograph"}
    assert ("en", "bad", "worse", "form") in rows
    assert homographs - {"payed"} == {"fine", "legal", "pay", "paid", "paying"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", [GERMAN, GERMAN.partition("\n")[2].replace("\n", "\r\n")])
def test_openthesaurus_gives_its_sets_of_adjectives(read, text, encoding):
    rows = read({"any": text.encode(encoding), "LICENSE.txt": "Terms"})
    pairs = {row[1:3] for row in rows if row[3] == "synonym"}
    assert pairs == {("günstig", "gelungen"), ("günstig", "gut"), ("gelungen", "gut")}
    assert ("de", "sichern", None, "homograph") in rows


@pytest.mark.parametrize("content", [LINES, gzip.compress(LINES.encode())], ids=["plain", "gzip"])
def test_wiktionary_gives_the_usual_senses_of_adjectives(read, content):
    assert set(read({"any": content, "redirects": LINES + '{"title": "a"}\n\n'})) == FRENCH


@pytest.mark.parametrize("size", [7, LINES.index("\n"), LINES.index("\n") + 1, len(LINES)])
def test_each_line_of_a_large_file_is_in_one_part(read, monkeypatch, size):
    monkeypatch.setattr(thesauri, "PART_BYTES", size)
    assert sorted(read({"any": LINES * 3})) == sorted([*FRENCH] * 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "this is no thesaurus"),
        ("a;b\n1;2\n3;4\n", "this is no thesaurus"),
        ('{"headline": "News"}\n', "this is no thesaurus"),
        (LINES + LINES[:20], "line 3 is no entry"),
        (json.dumps(ENTRY | {"senses": 3}), "line 1 is no entry"),
        (json.dumps(ENTRY, indent=1), "--human-readable"),
        (gzip.compress(LINES.encode())[:-9], "cut short"),
        (DATA_ADJ + "00000040 00 a 02 odd", "line 5 is no synset"),
        (DATA_ADJ.rpartition("00000030 00")[0], "line 2 points to a missing synset"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_named(read, content, message):
    with pytest.raises(InputError, match=f"mine: .*{message}"):
        read({"mine": content})
