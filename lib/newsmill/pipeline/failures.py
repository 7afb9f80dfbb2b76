"""What went wrong in a job, in one line."""

import re

from newsmill.errors import NewsmillError


def cause(error: Exception) -> str:
    """Pick the line that says what went wrong out of Spark's nested traces."""
    if isinstance(error, NewsmillError):
        return str(error).rstrip(".")
    lines = [line.strip() for line in str(error).splitlines()]
    causes = [line for line in lines if re.match(r"(Caused by: )?[\w.]+(Error|Exception): ", line)]
    found = causes[-1] if causes else f"{type(error).__name__}: {lines[0] if lines else ''}"
    return found.removeprefix("Caused by: ")[:300].rstrip(". :")
