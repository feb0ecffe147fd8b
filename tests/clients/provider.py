"""A scripted model behind the APIs of Anthropic, OpenAI (Responses and Chat Completions) and Gemini."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4


@dataclass(frozen=True)
class Tool:
    name: str
    namespace: str = ""


@dataclass(frozen=True)
class ToolCall:
    tool: Tool
    arguments: dict
    id: str = field(default_factory=lambda: f"call_{uuid4().hex}")


@dataclass(frozen=True)
class Request:
    text: str
    """Every string in the body, one after the other."""
    tools: list[Tool]


class Provider(ThreadingHTTPServer):
    """Records each request, and answers it with the text or the `ToolCall` that `script` returns for it."""

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.requests = script, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        events_for = _APIS.get(self.path.partition("?")[0].replace(":", "/").rpartition("/")[2])
        if not events_for:
            self.send_error(404)
            return
        request = Request("\n".join(_strings(body)), list(_tools(body.get("tools") or [])))
        self.server.requests.append(request)
        events = events_for(self.server.script(request))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)


def _tools(declared, namespace=""):
    for each in declared:
        if each.get("type") == "namespace":
            yield from _tools(each["tools"], each["name"])
        elif "functionDeclarations" in each:
            yield from _tools(each["functionDeclarations"])
        elif each:
            yield Tool(each.get("function", each).get("name") or each.get("type") or str(each), namespace)


def _anthropic(reply):
    if isinstance(reply, ToolCall):
        block, stop = {"type": "tool_use", "id": reply.id, "name": reply.tool.name, "input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
    else:
        block, stop = {"type": "text", "text": ""}, "end_turn"
        delta = {"type": "text_delta", "text": reply}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "model": "scripted", "content": []}
    return [
        {"type": "message_start", "message": message | {"usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses(reply):
    if isinstance(reply, ToolCall):
        item = {"type": "function_call", "call_id": reply.id, "name": reply.tool.name}
        item |= {"namespace": reply.tool.namespace or None, "arguments": json.dumps(reply.arguments)}
    else:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply}]}
    response = {"id": f"resp_{uuid4().hex}"}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    ]


def _chat_completions(reply):
    if isinstance(reply, ToolCall):
        function = {"name": reply.tool.name, "arguments": json.dumps(reply.arguments)}
        call = {"index": 0, "id": reply.id, "type": "function", "function": function}
        return [{"choices": [{"index": 0, "delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}]
    return [{"choices": [{"index": 0, "delta": {"role": "assistant", "content": reply}, "finish_reason": "stop"}]}]


def _gemini(reply):
    is_call = isinstance(reply, ToolCall)
    part = {"functionCall": {"name": reply.tool.name, "args": reply.arguments}} if is_call else {"text": reply}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


# The keys are the last words of the paths.
_APIS = {
    "messages": _anthropic,
    "responses": _responses,
    "completions": _chat_completions,
    "streamGenerateContent": _gemini,
}
