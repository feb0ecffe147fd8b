"""The MCP SDK's own client, over both transports."""

import asyncio
import os
import subprocess

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from doors import served
from harness import EXECUTABLE


async def text_of(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.content[0].text


def test_over_stdio_an_agent_reads_leaves_notes_and_suggests(dreamd, tmp_path):
    dreamd.run("remember", "We deploy with Nomad.")
    memory = dreamd.memory("Nomad")["id"]
    (tmp_path / "shop/.git").mkdir(parents=True)
    arguments = ["--home", str(dreamd.home), "mcp", "--agent", "codex"]
    server = StdioServerParameters(command=str(EXECUTABLE), args=arguments, env=dict(os.environ), cwd=tmp_path / "shop")

    async def session():
        async with Client(server) as client:
            tools = (await client.list_tools()).tools
            assert [tool.name for tool in tools] == ["recall", "context", "why", "remember", "suggest_change"]
            assert "Nomad" in await text_of(client, "context")
            assert "Said by user" in await text_of(client, "why", memory_id=memory)
            await text_of(client, "remember", text="Remember that the staging database always runs on port 5433.")
            await text_of(client, "suggest_change", memory_id=memory, text="We deploy with Kamal.")
            found = (await client.call_tool("recall", {"query": "staging port"})).structured_content["result"]
            assert (found[0]["sources"][0]["speaker"], found[0]["sources"][0]["origin"]) == ("codex", "agent")
            missing = await client.call_tool("why", {"memory_id": "nonesuch"})
            assert (missing.is_error, "no memory has the id" in missing.content[0].text) == (True, True)

    asyncio.run(session())
    dreamd.dream()
    assert dreamd.texts() == ["We deploy with Nomad."]
    note = dreamd.json("recall", "staging port", "--scope", "me/shop")[0]
    assert (note["sources"][0]["speaker"], dreamd.texts("--scope", "me/shop")) == ("codex", ["We deploy with Nomad."])
    dreamd.run("inbox", "apply", "--all")
    assert dreamd.texts() == ["We deploy with Kamal."]


def test_over_http_even_the_owners_token_writes_as_an_agent(dreamd):
    async def session(server):
        headers = {"Authorization": f"Bearer {server.secret}"}
        async with (
            httpx2.AsyncClient(headers=headers) as http,
            Client(streamable_http_client(f"{server.address}/mcp?scope=me/shop", http_client=http)) as client,
        ):
            return [await text_of(client, "remember", text="The linter is ruff.") for _ in range(2)]

    with served(dreamd) as server:
        assert asyncio.run(session(server))[1] == "Known."
    assert dreamd.sql("SELECT scope, origin, speaker FROM messages") == [("me/shop", "agent", "agent")]


def test_sigterm_ends_it_while_its_input_is_open(tmp_path):
    argv = [EXECUTABLE, "--home", tmp_path, "mcp"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as server:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        assert b'"id":1' in server.stdout.readline()
        server.terminate()
        server.wait(20)
