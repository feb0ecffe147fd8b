"""Answers MCP's stdio messages one at a time, each in a session of its own, so that any process can answer any."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache

import anyio
from mcp.server import MCPServer
from mcp.shared.memory import create_client_server_memory_streams
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCError, JSONRPCRequest, JSONRPCResponse, jsonrpc_message_adapter
from pydantic import ValidationError

from dreamd.api import Client
from dreamd.mcp.tools import mcp_server

_INITIALIZED = '{"jsonrpc": "2.0", "method": "notifications/initialized"}'
_INVALID = '{"jsonrpc": "2.0", "id": null, "error": {"code": -32600, "message": "Invalid request"}}'
_open_client: ContextVar[Callable[[], AbstractContextManager[Client]]] = ContextVar("open_client")


def reply_to(message: str, handshake: str | None, open_client: Callable[[], AbstractContextManager[Client]]) -> str:
    """Returns the reply to a request, or nothing for any other message. `handshake` is the client's `initialize`."""
    lines = [handshake, _INITIALIZED, message] if handshake else [message]
    try:
        parsed = [SessionMessage(jsonrpc_message_adapter.validate_json(line, by_name=False)) for line in lines]
    except ValidationError:
        return _INVALID
    if not isinstance(parsed[-1].message, JSONRPCRequest):
        return ""
    _open_client.set(open_client)
    return anyio.run(_session, parsed)


@cache
def _server() -> MCPServer:
    return mcp_server(lambda _: _open_client.get()())


async def _session(messages: list[SessionMessage]) -> str:
    # The SDK serves streams of one's own only through this attribute.
    server, reply = _server()._lowlevel_server, ""
    async with create_client_server_memory_streams() as ((replies, requests), ends), anyio.create_task_group() as tasks:
        tasks.start_soon(server.run, *ends, server.create_initialization_options())
        for message in messages:
            await requests.send(message)
            while isinstance(message.message, JSONRPCRequest):
                found = await replies.receive()
                if isinstance(found, SessionMessage) and isinstance(found.message, JSONRPCResponse | JSONRPCError):
                    reply = found.message.model_dump_json(by_alias=True, exclude_unset=True)
                    break
        tasks.cancel_scope.cancel()
    return reply
