"""The analysis of one text."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from fastapi import APIRouter, Request
from fastapi.responses import Response

from newsmill.serving.http import answers, bodies
from newsmill.serving.http.bodies import (
    Refusal,
)
from newsmill.serving.http.exchange import body_of, json_answer
from newsmill.serving.http.operation import (
    Operation,
)
from newsmill.serving.service import Service

OPERATIONS = {
    "annotate": Operation(
        "POST",
        "/annotate",
        "Analyse one text",
        "The release's models analyse the text, and nothing of it is kept. Texts are analysed one "
        "at a time.",
        answers.Annotation,
        scope="editing",
        body=bodies.Text,
        errors={422: "The knowledge base lacks one of the `targets`."},
    ),
}


def add(routes: APIRouter, service: Service) -> None:
    # Texts take turns anyway. In the loop's own threads they would wait ahead of the log.
    thread = ThreadPoolExecutor(1, "annotate")

    def annotated(body: bytes) -> dict[str, object]:
        row, targets = bodies.text(body)
        annotator = service.server_state.article_index.annotator
        for place, title in enumerate(targets or ()):
            if not annotator.resolve(title):
                raise Refusal(f"targets[{place}]", "the knowledge base has no such title")
        return annotator.annotate(row, targets)

    @routes.post("/annotate")
    async def annotate(request: Request) -> Response:
        return json_answer(
            await asyncio.wrap_future(thread.submit(annotated, await body_of(request)))
        )
