import pytest

from newsmill.inputs import reading
from newsmill.inputs.fetching.fetch import _merged
from newsmill.inputs.fetching.folder import atom
from newsmill.inputs.files.sources import Piece
from newsmill.inputs.settings import InputSettings
from newsmill.inputs.web import entries, pages
from newsmill.inputs.web.entries import Entry
from newsmill.models.quality.links import links_of

ADDRESS = "https://paper.example/news/bridge"
PAGE = """<html><head><title>Bridge shuts</title>{}</head><body>
<nav><a href="/harbour">harbour</a></nav><div class="menu"><a href="/council">council</a></div>
<article><h1>Bridge shuts</h1>
<p>The harbour bridge closed on Monday after cracks were found, the council said in
<a href="https://city.example/report?a=1&amp;b=2">a   <em>long</em> report</a> on x &lt; y.</p>
<p>Ferries will run every ten minutes until the repairs are done, and their tickets cost less
<em><a href="../ferries" rel="nofollow">here</a></em>, or <a href="javascript:buy()">there</a>.</p>
<p>Engineers expect the work to take all summer, though a few lanes may open before that.</p>
<p style="display:none">Here are the <a href="https://bet.example">best casinos</a> of the year.</p>
</article><footer><a href="https://host.example">repairs</a></footer></body></html>"""
LINKS = [
    ("https://city.example/report?a=1&b=2", "city.example", "a long report", False),
    ("https://paper.example/ferries", "paper.example", "here", True),
]


def test_a_page_keeps_the_links_of_its_main_text_alone():
    assert links_of(pages.parse(PAGE.format(""), ADDRESS).fields) == LINKS


def test_a_pages_nofollow_covers_all_its_links():
    page = pages.parse(PAGE.format('<meta name="robots" content="index, nofollow">'), ADDRESS)
    assert [link.nofollow for link in links_of(page.fields)] == [True, True]


def test_the_text_and_the_links_survive_the_fetched_file():
    fields = pages.parse(PAGE.format(""), ADDRESS).fields
    page = Entry(body=fields["body"], body_html=fields["body_html"])
    [stored] = entries.parse(atom(_merged(Entry("1", ADDRESS), page), ADDRESS).decode()).entries
    assert (stored.body, links_of(vars(stored))) == (fields["body"], LINKS)
    longer = Entry("1", ADDRESS, body=fields["body"] * 2)
    assert _merged(longer, page).body_html is None


@pytest.mark.parametrize(
    ("canonical", "expected"),
    [("https://www.paper.example/1",) * 2, ("https://home.example/1", ADDRESS)],
)
def test_a_fetched_page_cannot_pass_for_another_sites(canonical, expected):
    content = PAGE.format(f'<link rel="canonical" href="{canonical}">').encode()
    piece = Piece(f"fetched:{ADDRESS}", len(content), content=content)
    [(_, [row])] = reading.read(piece, "articles", InputSettings())
    assert (row["article_id"], row["url"], links_of(row)) == (expected, expected, LINKS)
