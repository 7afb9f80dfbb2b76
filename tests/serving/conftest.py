"""tests/integration/test_serving.py runs some of these tests again, with a store."""

import pytest

from live_site import Site
from newsmill.serving import following
from newsmill.serving.http.tokens import TOKEN_VARIABLE
from small_site import copy_of


@pytest.fixture
def store_words():
    return []


@pytest.fixture
def site(released, store_words, tmp_path, monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    monkeypatch.setattr(following, "LOCAL_SECONDS", 0.05)
    with Site(copy_of(released, tmp_path), tmp_path, *store_words) as site:
        yield site


@pytest.fixture
def server(site):
    return site.serve()
