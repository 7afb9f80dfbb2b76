"""Settings for reading the input files."""

from typing import Annotated, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, ValidationInfo, field_validator

from newsmill.inputs.fields import statuses
from newsmill.inputs.fields.names import plain
from newsmill.inputs.mapping.paths import parse
from newsmill.inputs.mapping.preset import PathText, Preset, check_fields
from newsmill.settings import Section
from newsmill.warehouse.schemas import MOST_WEIGHT
from newsmill.warehouse.steering.labels import field_name

# UTC-12, the last zone on Earth to reach any given time.
_LAST_ZONE = "Etc/GMT+12"


class InputSettings(Section):
    """How to read the input files, where their content doesn't tell."""

    section = "inputs"

    timezone: str = ""
    """The zone of times that carry none, such as `Europe/Berlin`. Without it they are read as
    UTC, except that an embargo holds until it has passed in every zone."""
    date_order: Literal["auto", "dmy", "mdy"] = "auto"
    """How to read 03/04/2025. `auto` goes by the file's other dates, and never guesses."""
    encoding: str = "auto"
    """The encoding of text files that aren't Unicode and name none. `auto` detects it."""
    article_columns: dict[str, PathText] = Field(default={})
    """Your column or path for an article's field, such as `{headline = "Zeile"}`; `""` for none."""
    log_columns: dict[str, PathText] = Field(default={})
    """Your column or path for a log's field, such as `{article_id = "event_params[id]"}`."""
    article_attributes: list[str] = Field(default=[])
    """Further columns of articles to keep for filters and boosts, such as `["is_premium"]`. An
    entry may also be a name and a path, such as `"paywall = access.tier"`."""
    reader_columns: dict[Literal["user_id", "anonymous_id", "updated_at"], str] = Field(default={})
    """Your column in `--readers` for one of these, such as `{user_id = "Login"}`; `""` for none."""
    reader_attributes: list[str] = Field(default=[])
    """The only attributes of readers that are stored. By default all are, except for names,
    addresses and the like."""
    article_rows: PathText = ""
    """The path to the articles within a file's records, such as `response.docs`."""
    log_rows: PathText = ""
    """The path to the events within a file's records, such as `visits.actions`."""
    presets: list[Preset] = Field(default=[])
    """Your own [presets](mappings.md#presets), which come before the built-in ones."""
    statuses: dict[str, Literal["usable", "withheld", "canceled"]] = Field(default={})
    """What your own words for a status mean, such as `{archived = "usable"}`, in any case. An
    unknown status withholds its article."""
    event_types: list[str] = Field(default=[])
    """The values of a log's `event_type` column that count, such as `["click"]`, in any case."""
    event_weights: dict[str, Annotated[float, Field(ge=-MOST_WEIGHT, le=MOST_WEIGHT)]] = Field(
        default={}
    )
    """Further event types that count, each as so many clicks, such as `{share = 3, dislike = -1}`.
    At 0 or less, the article counts as read but not as an interest."""
    articles_are_snapshot: bool = False
    """Whether a command's `--articles` are together a dump of all articles. Stored ones that it
    lacks are then withheld, until a dump has them again."""
    table_time_column: str = ""
    """A column of a `table:` input that says when a row was added or changed, such as `loaded_at`.
    Changes are then found from this column alone, and only their days are read."""
    keep_deleted_events: bool = False
    """Whether events stay in the warehouse after they are deleted from their table."""
    max_lost_share: float = Field(0.5, ge=0, le=1)
    """A dump or a table that has lost a larger share of its rows stops the run."""
    max_reject_share: float = Field(0.3, ge=0, le=1)
    """An input argument with a larger share of rejects stops the run, and nothing is stored."""

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone or "UTC")

    @property
    def attribute_paths(self) -> dict[str, str]:
        """The path to each attribute, by its field."""
        return dict(map(_attribute_path, self.article_attributes))

    def zone_of(self, field: str) -> ZoneInfo:
        """Return the zone in which to read this field's time, if it carries none."""
        is_open = field == "embargoed_until" and not self.timezone
        return ZoneInfo(_LAST_ZONE) if is_open else self.zone

    @field_validator("statuses")
    @classmethod
    def _in_any_case(cls, meanings: dict[str, str]) -> dict[str, str]:
        return {statuses.key(word): meaning for word, meaning in meanings.items()}

    @field_validator("article_attributes")
    @classmethod
    def _are_attributes(cls, entries: list[str]) -> list[str]:
        for name, path in map(_attribute_path, entries):
            if not (plain(name) and parse(path).names):
                raise ValueError('give a column, or a name and a path: "tier = access.tier"')
        return entries

    @field_validator("event_types", "article_attributes", mode="before")
    @classmethod
    def _as_texts(cls, given: object) -> object:
        values = given.split(",") if isinstance(given, str) else given
        values = [values] if isinstance(values, int) else values
        if isinstance(values, list):
            return [str(value) if isinstance(value, int) else value for value in values]
        return values

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name or "UTC")
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError("give a zone's name, such as UTC or Europe/Berlin") from None
        return name

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str) -> str:
        try:
            if name != "auto":
                "a".encode(name)
        except (LookupError, ValueError):
            raise ValueError("give auto or an encoding's name, such as cp1250") from None
        return name

    @field_validator("article_columns", "log_columns")
    @classmethod
    def _are_fields(cls, columns: dict[str, str], info: ValidationInfo) -> dict[str, str]:
        check_fields(columns, "logs" if info.field_name == "log_columns" else "articles")
        return columns


def _attribute_path(entry: str) -> tuple[str, str]:
    name, has_path, path = (part.strip() for part in entry.partition(" = "))
    # The second place is where `POST /articles` has it.
    return field_name(name), path if has_path else f"{name} | attributes.{name}"
