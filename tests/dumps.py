"""MediaWiki dumps for tests."""

from xml.sax.saxutils import escape


def page(title, *texts, namespace=0, extra=""):
    revisions = "".join(f"<revision><text>{escape(text)}</text></revision>" for text in texts)
    return f"<page><title>{escape(title)}</title><ns>{namespace}</ns>{extra}{revisions}</page>\n"


def dump(*parts, language="en"):
    namespace = "http://www.mediawiki.org/xml/export-0.11/"
    root = f'<mediawiki xmlns="{namespace}" xml:lang="{language}">\n'
    return f"{root}{''.join(parts)}</mediawiki>\n".encode()
