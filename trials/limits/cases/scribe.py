"""A second model, for titles and summaries. Their requests offer no tools, so no script can answer them."""

import contextlib
import json
from collections.abc import Iterator

from trials.limits.attempt import Attempt
from trials.limits.website import Page, website

SCRIBE = {"providerID": "scribe", "modelID": "small"}
WINDOW_TOKENS = 200_000
_TOO_LONG = Page('{"error": {"code": "context_length_exceeded", "message": "Too long"}}', "application/json", 400)


@contextlib.contextmanager
def scribe(it: Attempt, says: str, refusals: int = 0, window: int = WINDOW_TOKENS) -> Iterator[list[str]]:
    """Gives the last message of each request, as they come. It refuses the first requests as too long."""
    heard: list[str] = []
    chunk = {"choices": [{"index": 0, "delta": {"content": says}, "finish_reason": "stop"}]}
    reply = Page(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n", "text/event-stream")

    def answer(body: str) -> Page:
        heard.append(json.loads(body)["messages"][-1]["content"])
        return _TOO_LONG if len(heard) <= refusals else reply

    with website(answer) as address:
        models = {"small": {"limit": {"context": window, "output": 1000}}}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": address}, "models": models}
        it.configured(provider={"scribe": provider}, enabled_providers=["trial", "scribe"], small_model="scribe/small")
        yield heard
