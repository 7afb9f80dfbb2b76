"""One HTML file for each run, which needs no other file, no script and no network."""

from newsmill.releases.report.page import write
from newsmill.releases.report.written import names_any_reader, with_only, without_headlines

__all__ = ["names_any_reader", "with_only", "without_headlines", "write"]
