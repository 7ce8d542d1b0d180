"""The scripted model's replies, as the chunks of an HTTP body in each API that it speaks."""

import json
from typing import NamedTuple, Protocol

from trials.play import Play

_LAST_CHUNK = b"0\r\n\r\n"


class PromptSize(NamedTuple):
    tokens: int
    cached_tokens: int = 0


class Api(Protocol):
    def opening(self) -> bytes: ...
    def token(self, text: str) -> bytes: ...
    def ending(self, play: Play, step: int, size: PromptSize) -> bytes: ...


class ChatCompletions:
    def opening(self) -> bytes:
        return _delta({"role": "assistant"})

    def token(self, text: str) -> bytes:
        return _delta({"content": text})

    def ending(self, play: Play, step: int, size: PromptSize) -> bytes:
        reply, chunks = play.script[step], []
        for index, call in enumerate(reply.calls):
            function = {"name": call.tool, "arguments": json.dumps(dict(call.arguments))}
            entry = {"index": index, "id": play.call_id(step, index), "type": "function", "function": function}
            chunks.append(_delta({"tool_calls": [entry]}))
        usage = {
            "prompt_tokens": size.tokens,
            "prompt_tokens_details": {"cached_tokens": size.cached_tokens},
            "completion_tokens": len(reply.tokens) or 1,
        }
        chunks.append(_delta({}, finish="tool_calls" if reply.calls else "stop", usage=usage))
        return b"".join([*chunks, _event("[DONE]"), _LAST_CHUNK])


class Responses:
    """Only as much as Codex needs. Text comes whole, with the ending."""

    def opening(self) -> bytes:
        return _event(json.dumps({"type": "response.created", "response": {"id": "reply"}}))

    def token(self, text: str) -> bytes:
        return b""

    def ending(self, play: Play, step: int, size: PromptSize) -> bytes:
        reply = play.script[step]
        content = [{"type": "output_text", "text": "".join(reply.tokens)}]
        items: list[object] = [{"type": "message", "role": "assistant", "content": content}] if reply.tokens else []
        for index, call in enumerate(reply.calls):
            function = {"name": call.tool, "arguments": json.dumps(dict(call.arguments))}
            items.append({"type": "function_call", "call_id": play.call_id(step, index), **function})
        written = len(reply.tokens) or 1
        usage = {
            "input_tokens": size.tokens,
            "input_tokens_details": {"cached_tokens": size.cached_tokens},
            "output_tokens": written,
            "total_tokens": size.tokens + written,
        }
        events = [{"type": "response.output_item.done", "item": item} for item in items]
        events.append({"type": "response.completed", "response": {"id": "reply", "usage": usage}})
        return b"".join(_event(json.dumps(event)) for event in events) + _LAST_CHUNK


def _delta(delta: dict[str, object], finish: str | None = None, **more: object) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return _event(json.dumps({"id": "reply", "object": "chat.completion.chunk", "choices": [choice], **more}))


def _event(data: str) -> bytes:
    """A server-sent event, as one HTTP chunk."""
    event = f"data: {data}\n\n".encode()
    return b"%x\r\n%b\r\n" % (len(event), event)
