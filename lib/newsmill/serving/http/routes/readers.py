"""One reader's data: their attributes, all that is stored about them, and its erasure."""

from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from newsmill.inputs.fields.reader_attributes import AttributeChooser
from newsmill.inputs.fields.readers import NO_READER
from newsmill.inputs.settings import InputSettings
from newsmill.serving.http import bodies
from newsmill.serving.http.bodies import MAX_ID, Refusal
from newsmill.serving.http.exchange import body_of, json_answer
from newsmill.serving.http.metrics import Metrics
from newsmill.serving.http.operation import LOG_ERRORS, Operation
from newsmill.serving.service import Service

MAX_FIELDS, MAX_BODY_BYTES = 200, 32 * 2**10


class _Described(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Attributes(_Described):
    """What is now true of a reader."""

    attributes: Annotated[dict[str, Any], Field(min_length=1, max_length=MAX_FIELDS)]
    """By field: a text, a number, `true` or `false`, or a list of these. `null` clears a field."""


class AcceptedAttributes(_Described):
    """The attributes are on disk, and the server's lists reflect them."""

    attributes: list[str]
    """All that the reader now has, as `field:value`."""
    left_out: list[str] | None = None
    """Fields that were not stored, because they seem to be names, addresses or the like."""


OPERATIONS = {
    "put_reader": Operation(
        "PUT",
        "/users/{user_id}",
        "Set a reader's attributes",
        "Fields that the body doesn't name keep their values. Stored lists follow with the next "
        "refresh.",
        AcceptedAttributes,
        scope="events",
        body=Attributes,
        errors=LOG_ERRORS,
    ),
}


def add(routes: APIRouter, service: Service, metrics: Metrics) -> None:
    """Add these after all other routes under /users/, since an id may have slashes."""

    @routes.put("/users/{user_id:id}")
    async def put_reader(request: Request) -> Response:
        user = _user(request)
        if user.lower() in NO_READER:
            raise Refusal("user_id", f"{user!r} stands for nobody")
        chooser = AttributeChooser(service.server_state.published.settings[InputSettings])
        stated = chooser.stated(_attributes(await body_of(request)))
        event = {"user_id": user, "attributes": stated, "at": datetime.now(UTC)}
        try:
            if stated:
                await service.record("readers", [event])
        except OSError as error:
            detail = f"The log can't be written: {error.strerror}. Send this again later."
            return JSONResponse({"detail": detail}, 503)
        metrics.events.labels("readers").inc()
        notes = {"left_out": sorted(chooser.left_out)} if chooser.left_out else {}
        return json_answer({"attributes": service.reader_attributes(user), **notes})


def _user(request: Request) -> str:
    """A slash must be escaped here, or a mistyped route would pass for a reader's id."""
    user = request.path_params["user_id"].strip()
    if b"/" in request.scope["raw_path"].partition(b"/users/")[2].partition(b"?")[0]:
        raise HTTPException(404)
    if not 0 < len(user) <= MAX_ID:
        raise Refusal("user_id", f"give an id of 1 to {MAX_ID:,} characters")
    return str(user)


def _attributes(body: bytes) -> dict[str, Any]:
    if len(body) > MAX_BODY_BYTES:
        raise Refusal("body", f"it is over {MAX_BODY_BYTES >> 10} KB: send fewer attributes", 413)
    try:
        return Attributes.model_validate(bodies.parsed(body)).attributes
    except ValidationError as error:
        fault = bodies.refusal(error.errors()[0], Attributes)
        raise Refusal(fault.field or "body", fault.cause) from None
