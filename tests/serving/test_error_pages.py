"""A refusal is a page for a browser, and JSON for a program."""

BROWSER = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}
JAVA = {"Accept": "text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2"}


def test_a_browser_gets_a_page_with_ways_onward_and_a_program_gets_json(server):
    for address, status, words in [
        ("/no/such/page", 404, "no page at this address"),
        ("/clicks", 405, "not a page"),
        ("/newsroom?<b>=1", 422, "&lt;b&gt;"),
    ]:
        page = server.client.get(address, headers=BROWSER)
        assert (page.status_code, words in page.text) == (status, True)
        for headers in ({}, JAVA):
            answer = server.client.get(address, headers=headers)
            assert (answer.status_code, "detail" in answer.json()) == (status, True)
    assert 'href="../../newsroom"' in server.client.get("/no/such/page", headers=BROWSER).text
