"""Editors' decisions, checked and worded once for the routes, the commands and the pages."""

from newsmill.releases.editing.actions import Editing
from newsmill.releases.editing.outcomes import Conflict, NotFound, Outcome, Refused, describe

__all__ = ["Conflict", "Editing", "NotFound", "Outcome", "Refused", "describe"]
