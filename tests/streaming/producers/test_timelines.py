import json
from unittest.mock import Mock

import pytest

from newsmill.errors import InputError, NewsmillError
from newsmill.inputs.fetching import transfer
from newsmill.serving.http.bodies import PostedArticle
from newsmill.streaming.producers import networks
from newsmill.streaming.producers.settings import ProduceSettings
from newsmill.streaming.producers.timelines import Timeline
from social_samples import DID, TOKEN, Networks, status


@pytest.fixture
def account(site, monkeypatch):
    monkeypatch.setenv(networks.X_TOKEN, TOKEN)
    site.routes["*"] = Networks()
    return site.routes["*"]


@pytest.fixture(params=["mastodon", "hashtag", "bluesky", "custom feed", "x"])
def timeline(request, site, account, clients):
    feed = f"at://{DID}/app.bsky.feed.generator/news"
    network = {
        "mastodon": networks.Mastodon(f"{site.url}/@desk", clients),
        "hashtag": networks.Mastodon(f"{site.url}/tags/br%C3%BCcke", clients),
        "bluesky": networks.Bluesky("@desk.example", site.url, clients),
        "custom feed": networks.Bluesky(feed, site.url, clients),
        "x": networks.X("from:desk", site.url, clients.settings),
    }[request.param]
    return Timeline(network, ProduceSettings())


def said(messages):
    return [message.value.get("body") or message.value["status"] for message in messages]


def posts(numbers):
    return {number: f"Post {number}" for number in numbers}


def test_a_timeline_resumes_over_many_pages_oldest_first(timeline, account, poll):
    account.posts = posts([1, 2])
    first = poll(timeline)
    assert said(first) == ["Post 1", "Post 2"]
    assert all(key == value["article_id"] for key, value in first)
    assert set(first[0].value) <= {*PostedArticle.model_fields, "source"}
    assert not poll(timeline)
    account.posts |= posts(range(3, 260))
    assert said(poll(timeline)) == [f"Post {number}" for number in range(3, 260)]
    assert not poll(timeline)
    assert "Post" not in poll.stored


def test_the_first_poll_does_not_send_the_whole_past(timeline, account, poll):
    account.posts = posts(range(1, 200))
    assert 20 <= len(poll(timeline)) <= 50
    assert not poll(timeline)


def test_an_edit_is_sent_again_and_a_deletion_cancels_under_the_same_key(timeline, account, poll):
    account.posts = posts([1, 2, 3])
    keys = [message.key for message in poll(timeline)]
    account.posts = {1: "Corrected", 3: "Post 3"}
    assert said(poll(timeline)) == ["Corrected", "canceled"]
    assert [message.key for message in poll.messages] == keys[:2]
    assert not poll(timeline)


def test_posts_beyond_the_first_page_are_looked_up_in_turn(timeline, account, poll):
    poll(timeline)
    account.posts = posts(range(1, 81))
    poll(timeline)
    del account.posts[3]
    account.posts[25] = "Corrected"
    later = [word for _ in range(3) for word in said(poll(timeline))]
    assert sorted(later) == ["Corrected", "canceled"]


def test_the_posts_of_an_account_that_is_gone_are_cancelled(timeline, account, poll):
    account.posts = posts([1, 2])
    poll(timeline)
    account.is_suspended = True
    with pytest.raises(NewsmillError, match="404"):
        poll(timeline)
    assert said(poll.messages) == ["canceled"] * 2


@pytest.mark.parametrize(
    "answer", [(404, {"Content-Type": "text/plain"}, ""), (500, {}, ""), "<p>"]
)
def test_a_server_that_is_down_cancels_nothing(timeline, account, site, poll, answer):
    account.posts = posts([1, 2])
    poll(timeline)
    site.routes["*"] = answer
    with pytest.raises(NewsmillError):
        poll(timeline)
    assert not poll.messages
    site.routes["*"] = account
    assert not poll(timeline)


def test_nothing_of_a_private_post_or_a_repost_is_sent(site, clients, poll):
    page = [status(3, visibility="private"), status(2, reblog=status(9)), status(1, "Public")]
    site.routes["*"] = json.dumps(page)
    timeline = Timeline(networks.Mastodon(f"{site.url}/tags/a", clients), ProduceSettings())
    assert said(poll(timeline)) == ["Public"]


def test_the_token_follows_no_redirect_and_is_in_no_error(site, account, clients, poll):
    site.routes["*"] = (302, {"Location": f"{site.url}/elsewhere"}, "")
    with pytest.raises(NewsmillError) as error:
        poll(Timeline(networks.X("from:desk", site.url, clients.settings), ProduceSettings()))
    assert len(site.paths) == 1
    assert TOKEN not in str(error.value)


@pytest.mark.parametrize("host", ["x.invalid", "localhost.invalid", "192.0.2.1"])
def test_the_token_leaves_this_machine_only_over_tls(host, clients, monkeypatch):
    monkeypatch.setenv(networks.X_TOKEN, TOKEN)
    monkeypatch.setattr(transfer, "resolve", resolve := Mock())
    monkeypatch.setattr(transfer, "get", get := Mock(return_value=Mock(status=401)))
    with pytest.raises(NewsmillError, match="only over TLS"):
        networks.X("from:desk", f"http://{host}", clients.settings).page("")
    assert (resolve.call_count, get.call_count) == (0, 0)
    with pytest.raises(NewsmillError, match="answered 401"):
        networks.X("from:desk", f"https://{host}", clients.settings).page("")
    assert TOKEN in str(get.call_args)


def test_a_malformed_name_or_a_missing_token_is_refused_at_the_start(site, clients, monkeypatch):
    monkeypatch.delenv(networks.X_TOKEN, raising=False)
    with pytest.raises(InputError, match="@NAME@HOST"):
        networks.Mastodon("desk", clients)
    with pytest.raises(InputError, match="a handle"):
        networks.Bluesky("desk", site.url, clients)
    with pytest.raises(InputError, match=networks.X_TOKEN):
        networks.X("from:desk", site.url, clients.settings)


def test_a_mastodon_server_is_named_as_the_sender_of_posts_and_deletions(
    site, account, clients, poll
):
    timeline = Timeline(networks.Mastodon(f"{site.url}/@desk", clients), ProduceSettings())
    account.posts = posts([1])
    sent = list(poll(timeline))
    account.posts = {}
    sent += poll(timeline)
    assert said(sent) == ["Post 1", "canceled"]
    assert {message.value["source"] for message in sent} == {f"fetched:{site.url}"}
