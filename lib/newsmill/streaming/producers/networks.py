"""The requests that read a timeline on Mastodon, Bluesky and X, and look its posts up again."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote, urlencode

from newsmill.errors import InputError
from newsmill.inputs.fetching import transfer
from newsmill.inputs.fetching.loopback import is_loopback
from newsmill.inputs.fetching.settings import FetchSettings
from newsmill.inputs.fetching.transfer import Failure, Refusal, Response, Target
from newsmill.inputs.files import json_text
from newsmill.inputs.records import Record, Unreadable
from newsmill.inputs.social import bluesky, mastodon, x
from newsmill.inputs.social.posts import at, each, text
from newsmill.streaming.producers.clients import Clients
from newsmill.streaming.producers.timelines import Posts
from newsmill.warehouse.decisions.senders import FETCHED

X_TOKEN = "NEWSMILL_X_TOKEN"
_MASTODON = re.compile(r"(https?://[^/@\s?#]+)/(?:@([\w.@:-]+)|tags/([^/\s?#]+))/?")
_BLUESKY = re.compile(r"(?:https://bsky\.app/profile/|@)?([\w:%-]+(?:\.[\w:%-]+)*)/?")
_BLUESKY_FEED = re.compile(r"at://did:[\w.:%-]+/app\.bsky\.feed\.generator/[\w.:~-]+")
_X_FIELDS = {
    "tweet.fields": "created_at,lang,entities,note_tweet,referenced_tweets,withheld,"
    "possibly_sensitive,attachments",
    "expansions": "author_id,attachments.media_keys",
    "user.fields": "protected,withheld",
    "media.fields": "url",
}


class Mastodon:
    """An account's or a hashtag's public timeline."""

    def __init__(self, address: str, clients: Clients) -> None:
        spelt = re.sub(r"^@?([\w.-]+)@([\w.-]+)$", r"https://\2/@\1", address.strip())
        if not (parts := _MASTODON.fullmatch(spelt)):
            raise InputError(
                "Write --mastodon as @NAME@HOST, https://HOST/@NAME or https://HOST/tags/TAG."
            )
        self.name, self._clients = spelt.rstrip("/"), clients
        self._api, self._account = f"{parts[1]}/api/v1", parts[2]
        self.source: str | None = FETCHED + parts[1]
        self._path = parts[3] and f"timelines/tag/{quote(unquote(parts[3]), safe='')}"

    def page(self, cursor: str) -> tuple[Posts, str]:
        if not self._path:
            account = _json(self._get(f"accounts/lookup?{urlencode({'acct': self._account})}"))
            self._path = f"accounts/{quote(text(account, 'id'), safe='')}/statuses"
        query = {"limit": 40, "exclude_replies": "true", "exclude_reblogs": "true"}
        query |= {"max_id": cursor} if cursor else {}
        if not isinstance(page := _json(self._get(f"{self._path}?{urlencode(query)}")), list):
            raise Failure("the answer is not a timeline. Check the address")
        return _posts(page, mastodon.article), text(page[-1], "id") if page else ""

    def look_up(self, keys: list[str]) -> dict[str, Record | str]:
        found: dict[str, Record | str] = {}
        for key in keys:
            answer = self._get(f"statuses/{quote(key, safe='')}")
            # A proxy whose server is down may answer 404 too, but not in JSON.
            if answer.status in (404, 410) and "json" in answer.headers.get_content_type():
                found[key] = "canceled"
            else:
                found |= _posts([_json(answer)], mastodon.article)
        return found

    def _get(self, path: str) -> Response:
        return self._clients.current().answer(f"{self._api}/{path}")


class Bluesky:
    """An account's posts, or a custom feed's."""

    source: str | None = None

    def __init__(self, given: str, service: str, clients: Clients) -> None:
        if _BLUESKY_FEED.fullmatch(name := given.strip()):
            self._method, self._query = "getFeed", {"feed": name}
        elif (parts := _BLUESKY.fullmatch(name)) and re.search(r"\.|^did:", name := parts[1]):
            self._method = "getAuthorFeed"
            self._query = {"actor": name, "filter": "posts_and_author_threads"}
        else:
            raise InputError(
                "Write --bluesky as a handle such as desk.example.org, or a feed's at:// address."
            )
        self.name, self._service, self._clients = f"Bluesky {name}", service.rstrip("/"), clients

    def page(self, cursor: str) -> tuple[Posts, str]:
        query = self._query | {"limit": 50} | ({"cursor": cursor} if cursor else {})
        page = self._get(self._method, query, "feed")
        return self._posts(page), text(page, "cursor")

    def look_up(self, keys: list[str]) -> dict[str, Record | str]:
        page = self._get("getPosts", {"uris": keys}, "posts")
        gone = set(keys) - {text(post, "uri") for post in page["posts"]}
        return {**dict.fromkeys(gone, "canceled"), **self._posts(page)}

    def _posts(self, page: Any) -> Posts:
        return _posts(bluesky.items(page), bluesky.article, key=None)

    def _get(self, method: str, query: dict[str, Any], listed: str) -> Any:
        address = f"{self._service}/xrpc/app.bsky.feed.{method}?{urlencode(query, doseq=True)}"
        if not isinstance(at(page := _json(self._clients.current().answer(address)), listed), list):
            raise Failure("the answer is not a list of posts. Check produce.bluesky_url")
        return page


class X:
    """The posts of the last seven days that match a query."""

    source: str | None = None

    def __init__(self, query: str, service: str, settings: FetchSettings) -> None:
        self._token = os.environ.get(X_TOKEN, "").strip()
        if not re.fullmatch(r"[!-~]+", self._token):
            raise InputError(f"--x needs an app's bearer token in the variable {X_TOKEN}.")
        self.name, self._query = f"X {query}", query
        self._service, self._settings = service.rstrip("/"), settings

    def page(self, cursor: str) -> tuple[Posts, str]:
        query = {"query": self._query, "max_results": 20}
        page = self._get("/search/recent", query | ({"next_token": cursor} if cursor else {}))
        if not at(page, "meta"):
            raise Failure("the answer is not a list of posts. Check the query and produce.x_url")
        return self._posts(page), text(page, "meta", "next_token")

    def look_up(self, keys: list[str]) -> dict[str, Record | str]:
        page = self._get("", {"ids": ",".join(keys)})
        return {**x.takedowns(page), **self._posts(page)}

    def _posts(self, page: Any) -> Posts:
        return _posts(each(page, "data"), lambda post: x.article(post, at(page, "includes")))

    def _get(self, path: str, query: dict[str, Any]) -> Any:
        """One request, and no redirect, so that the token reaches no other host."""
        target = Target.of(f"{self._service}/2/tweets{path}?{urlencode(query | _X_FIELDS)}")
        if target.scheme != "https" and not is_loopback(target.host):
            raise Refusal("the token is sent only over TLS. Start produce.x_url with https://")
        headers = {"Authorization": f"Bearer {self._token}", "User-Agent": "newsmill"}
        answer = transfer.get(target, transfer.resolve(target, True), headers, self._settings)
        if answer.status in (401, 403):
            raise Failure(f"the server answered {answer.status}. Check {X_TOKEN}")
        return _json(answer)


def _json(answer: Response) -> Any:
    if answer.status != 200:
        cure = ". Check the name" if answer.status in (400, 404) else ""
        raise Failure(f"the server answered {answer.status}{cure}")
    if isinstance(value := json_text.value(answer.content.decode(errors="replace")), Unreadable):
        raise Failure("the answer is not JSON. Check the address")
    return value


def _posts(given: Iterable[Any], article: Callable[[Any], Record], key: str | None = "id") -> Posts:
    """Leave out reposts, and posts without words. Without a `key`, the article's id is the key."""
    found = {}
    for post in given:
        with suppress(Unreadable):
            record = article(post)
            found[text(post, key) if key else record["article_id"]] = record
    return found
