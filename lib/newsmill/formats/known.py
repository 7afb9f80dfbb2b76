"""The columns that are worth reading. All others are ignored, and need not be parsed."""

from newsmill.formats import ebnerd
from newsmill.formats.names import KNOWN, plain
from newsmill.formats.settings import InputSettings


def known_names(settings: InputSettings) -> set[str]:
    """Give their plain names."""
    chosen = (*settings.article_columns.values(), *settings.log_columns.values())
    return (KNOWN | ebnerd.NAMES | set(map(plain, chosen))) - {""}
