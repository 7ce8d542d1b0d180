"""A request as the model reads it, and how much of it a prompt cache could reuse."""

import json
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Prompt:
    """Without the API's JSON framing and ids, which differ between APIs and cost no tokens."""

    text: bytes
    """In the order in which providers cache: the tools, the instructions, the messages."""
    last_message: str
    results: dict[str, str]
    """By call id."""

    @staticmethod
    def parse(body: bytes) -> "Prompt":
        """Takes Chat Completions and Responses."""
        request = json.loads(body)
        items = request.get("messages") or request["input"]
        tools = [tool.get("function", tool) for tool in request.get("tools", [])]
        head = [json.dumps(tools, ensure_ascii=False, separators=(",", ":")), request.get("instructions", "")]
        messages = [_message(item) for item in items]
        ids = (item.get("tool_call_id") or ("output" in item and item["call_id"]) for item in items)
        results = {call: message for call, message in zip(ids, messages, strict=True) if call}
        return Prompt("\n".join(head + messages).encode(), messages[-1], results)


class Cache:
    """Forgets nothing, and is exact to the byte."""

    def __init__(self) -> None:
        self._texts: list[bytes] = []

    def add(self, text: bytes) -> int:
        """Returns the length of the longest prefix that the text shares with an earlier one."""
        shared = max((_shared_prefix(text, other) for other in self._texts), default=0)
        self._texts = [*(other for other in self._texts if not text.startswith(other)), text]
        return shared


def _shared_prefix(one: bytes, other: bytes) -> int:
    if one.startswith(other):
        return len(other)
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), len(one))


def _message(item: dict[str, Any]) -> str:
    content = item.get("content") or item.get("output") or ""
    text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    calls = [item] if "arguments" in item else [call["function"] for call in item.get("tool_calls") or []]
    return text + "".join(call["name"] + call["arguments"] for call in calls)
