"""How `newsmill fetch` treats the sites that it visits."""

from pydantic import Field

from newsmill.settings import Section


class FetchSettings(Section):
    """How `newsmill fetch` downloads feeds and their pages."""

    section = "fetch"

    timeout_seconds: float = Field(30, gt=0, le=3600)
    """The longest that one request may take, from connecting to its last byte."""
    pause_seconds: float = Field(1, ge=0, le=3600)
    """The pause between requests to one host. A longer `Crawl-delay` is obeyed, up to a minute."""
    max_megabytes: float = Field(10, gt=0, le=16)
    """The largest feed or page, after decompression."""
    max_pages: int = Field(200, ge=0)
    """The most pages requested for one feed in one fetch; the rest wait. 0 takes only the feeds."""
    own_feeds: list[str] = Field([])
    """The addresses, as in the list, of your own feeds and your wires'. Their entries count as
    articles that you supplied: they may change any article, and their sites are your own."""
    contact: str = Field("", pattern=r"^[ -~]{0,200}$")
    """A web or mail address at which sites can reach you. It is sent in the User-Agent."""
