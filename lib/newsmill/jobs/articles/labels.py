"""An article's labels: the entries of chosen metadata fields."""

from typing import Annotated

from pydantic import AfterValidator
from pyspark.sql import Column
from pyspark.sql import functions as F

from newsmill.warehouse.schemas import LABEL_FIELDS


def _known(fields: tuple[str, ...]) -> tuple[str, ...]:
    if not set(fields) <= set(LABEL_FIELDS):
        raise ValueError(f"choose from {', '.join(LABEL_FIELDS)}")
    return fields


LabelFields = Annotated[tuple[str, ...], AfterValidator(_known)]


def labels(fields: LabelFields) -> Column:
    """Return an article's distinct labels in order, each as `field:entry`."""
    none = F.array().cast("array<string>")
    return F.sort_array(F.array_distinct(F.concat(none, *map(_entries, fields))))


def _entries(field: str) -> Column:
    """Prefix a field's entries with its name, since two fields may use the same code."""
    entries = F.filter(F.coalesce(field, F.array()), lambda entry: F.trim(entry) != "")
    return F.transform(entries, lambda entry: F.concat(F.lit(f"{field}:"), entry))
