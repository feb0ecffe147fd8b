import json
import re

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from doors import served
from dreamd.api import connect
from dreamd.web.access import sign_in_path
from dreamd.web.app import LARGEST_BODY
from harness import said


@pytest.fixture
def server(dreamd):
    dreamd.configure("[http]\nrequests_per_minute = 100000")
    with served(dreamd) as server:
        yield server


def test_a_conversation_goes_in_and_a_sourced_memory_comes_out(server):
    http = server.client()
    turn = {"session": "s1", "id": "m1", "role": "user", "text": "Remember that my key is ghp_" + "a1" * 18}
    turns = [turn, turn | {"id": "m2", "text": "Remember that we deploy with Nomad."}]
    assert [http.post("/v1/messages", json={"messages": turns}).json()["new"] for _ in range(2)] == [2, 0]
    (first, *_) = http.post("/v1/recall", json={"query": "which orchestrator ships our software?"}).json()
    assert (first["type"], first["sources"][0]["message"], "id" in first) == ("message", "m2", False)

    ordered = http.post("/v1/dreams")
    assert (ordered.status_code, ordered.json()["state"]) == (202, "queued")
    assert http.post("/v1/dreams").json()["id"] == ordered.json()["id"]
    assert [server.work(), server.work()] == [True, False]
    job = http.get(ordered.headers["Location"]).json()
    assert (job["state"], job["runs"][0]["outcome"]) == ("done", "dreamed")
    assert set(job["runs"][0]["phases"]) == {"light", "rem", "deep"}

    assert http.get("/v1/memories").json() == server.dreamd.json("list")
    assert "ghp_" not in server.dreamd.run("export").stdout
    memory = server.dreamd.memory("Nomad")["id"]
    act = http.post(f"/v1/memories/{memory}/correct", json={"text": "We deploy with Kamal."}).json()
    assert "Kamal" in http.get("/v1/context").json()["text"]
    http.post(f"/v1/runs/{act['id']}/undo").raise_for_status()
    assert "Nomad" in server.dreamd.file("MEMORY.md")
    assert "Nomad" in http.get("/v1/diary").json()[-1]["text"]


def test_the_inbox_is_the_same_through_each_door(server):
    dreamd, http, items = server.dreamd, server.client(), {}
    http.get(sign_in_path(server.secret))
    with connect(dreamd.home) as client:
        for scope in ("me", "me/shop", "me/shop/api", "me/blog", "ana"):
            memory = client.within(scope).remember(f"The port is 70{len(items)}.").memories[0]
            items[scope] = client.within(scope).suggest(memory.id, None).id
        expected = {"me": ["me", "me/shop", "me/shop/api", "me/blog"], "me/shop": ["me", "me/shop", "me/shop/api"]}
        for scope, seen in expected.items():
            listed = [item.model_dump(mode="json") for item in client.within(scope).inbox()]
            assert [item["scope"] for item in listed] == seen
            assert dreamd.json("inbox", "--scope", scope) == listed
            assert http.get("/v1/inbox", params={"scope": scope}).json() == listed
            page = http.get("/", params={"scope": scope}).text
            shown = re.findall(r'"chosen" name="entry" value="(\d+)"', page)
            assert shown == [str(item["id"]) for item in listed]
    assert [item["id"] for item in dreamd.json("inbox")] == list(items.values())
    dreamd.run("inbox", "reject", "--all", "--scope", "me/shop")
    assert [item["scope"] for item in dreamd.json("inbox")] == ["me/blog", "ana"]


def test_a_memory_is_moved_shared_and_purged_after_a_preview(server):
    http = server.client()
    kept = http.post("/v1/memories?scope=me/shop", json={"text": "Invoices go to Odile."}).json()["memories"][0]
    assert http.post(f"/v1/memories/{kept['id']}/move", json={"scope": "ana"}).status_code == 400
    moved = http.post(f"/v1/memories/{kept['id']}/move", json={"scope": "me"}).json()["memories"][0]
    path = f"/v1/memories/{moved['id']}"
    shared = [http.post(f"{path}/share", json=body).json()["memories"][0] for body in (None, {"shared": False})]
    assert [(each["scope"], each["shared"]) for each in shared] == [("me", True), ("me", False)]

    preview = http.post(f"{path}/purge/preview", json={"words": ["Invoices"]}).json()
    assert ({each["id"] for each in preview["memories"]}, "Invoices" in preview["words"]) == (
        {kept["id"], moved["id"]},
        True,
    )
    assert http.post(f"{path}/purge", json={"words": [" a "]}).status_code == 400
    assert server.dreamd.texts() == ["Invoices go to Odile."]
    assert "Odile" not in http.post(f"{path}/purge").raise_for_status().text + server.dreamd.run("export").stdout


def test_one_persons_token_reads_and_changes_nothing_of_anothers_on_any_route(server):
    dreamd, owner = server.dreamd, server.client()
    dreamd.dream(said("03-02", "Remember that my biopsy is at Marlow clinic.", scope="ana"))
    dreamd.run("remember", "I keep bees.", "--scope", "anabel")
    dreamd.run("affect", "marlow", "0.5", "--scope", "ana")
    (memory,) = dreamd.json("list", "--scope", "ana")
    ids = {
        "memory_id": memory["id"],
        "run_id": dreamd.json("runs", "--scope", "ana")[0]["id"],
        "item_id": owner.post(f"/v1/memories/{memory['id']}/suggest?scope=ana", json={}).json()["id"],
        "job_id": owner.post("/v1/dreams?scope=ana").json()["id"],
        "decision": "apply",
    }
    server.work()
    bodies = {
        "Messages": {"messages": [{"session": "s", "role": "user", "text": "Hello there."}]},
        "Question": {"query": "biopsy clinic"},
        "Thumb": {"thumb": "down"},
        "Affect": {"name": "worry", "value": 1},
        "Wait": {},
        "Destination": {"scope": "anabel"},
        "Sharing": {},
        "Purge": {},
    }

    def hers():
        rows = map(json.loads, dreamd.run("export").stdout.splitlines())
        files = [path.read_bytes() for path in sorted(dreamd.home.glob("memory/ana/*"))]
        return [row for row in rows if row.get("row", {}).get("person") == "ana"], files

    before, other = hers(), server.client(server.token("laptop", "--scope", "anabel"))
    for path, methods in owner.get("/v1/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            shape = re.search(r"schemas/(\w+)", str(operation.get("requestBody")))
            body = shape and bodies.get(shape[1], {"text": "The clinic has moved."})
            for scope in ("ana", "ANA/", "ana/shop", "anabel/../ana", "anabel", ""):
                reply = other.request(method, path.format(**ids), params={"scope": scope}, json=body)
                allowed = {400, 403} if scope not in ("anabel", "") else {404} if "{" in path else {200, 202}
                assert reply.status_code in allowed, (method, path, scope, reply.text)
                assert "marlow" not in reply.text.lower(), (method, path)
    assert server.work()
    assert other.post("/mcp?scope=ana", json=_CONTEXT_CALL, headers=_MCP).json()["result"]["isError"]
    assert hers() == before


_CONTEXT_CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "context", "arguments": {}}}
_MCP = {"Accept": "application/json, text/event-stream"}


def test_an_agents_token_cannot_speak_or_decide_for_the_person(server):
    server.dreamd.run("remember", "I keep bees.")
    memory, agent = server.dreamd.memory("bees")["id"], server.client(server.token("codex", "--agent"))
    item = agent.post(f"/v1/memories/{memory}/suggest", json={"text": "I keep wasps."}).json()
    text = {"text": "I keep wasps."}
    refused = {
        "/v1/memories": text,
        f"/v1/memories/{memory}/correct": text,
        "/v1/messages": {"messages": []},
        "/v1/feedback": text | {"thumb": "down"},
        f"/v1/memories/{memory}/move": {"scope": "me/shop"},
        **dict.fromkeys(f"/v1/memories/{memory}/{action}" for action in ("forget", "dispute", "core", "share")),
        **dict.fromkeys(f"/v1/memories/{memory}/{action}" for action in ("purge", "purge/preview")),
        **dict.fromkeys(("/v1/runs/1/undo", f"/v1/inbox/{item['id']}/apply", "/v1/dreams")),
    }
    assert {agent.post(path, json=body).status_code for path, body in refused.items()} == {403}
    assert (server.dreamd.texts(), item["reason"]) == (["I keep bees."], "the agent codex suggests it")
    server.dreamd.run("token", "revoke", "codex")
    assert agent.get("/v1/context").status_code == 401


def test_the_guard_refuses_strangers_other_sites_and_excess(dreamd):
    dreamd.configure('[http]\nrequests_per_minute = 6\nnames = ["Dreamd.Example.org"]')
    with served(dreamd) as server:
        http = server.client()
        assert (dreamd.home / "token").stat().st_mode & 0o777 == 0o600
        asked = {
            401: {"Authorization": "Bearer dreamd_guess"},
            421: {"Host": "rebound.example.net"},
            403: {"Origin": "http://127.0.0.1:1"},
            200: {"Host": "dreamd.example.org", "Origin": "https://dreamd.example.org"},
        }
        assert [http.get("/v1/affect", headers=headers).status_code for headers in asked.values()] == list(asked)
        assert http.post("/mcp", json=_CONTEXT_CALL, headers=asked[401]).status_code == 401
        assert http.get("/healthz", headers=asked[421] | asked[401]).status_code == 200
        assert http.post("/v1/notes", content=iter([b" " * LARGEST_BODY, b"{}"])).status_code == 413
        nested = http.post("/v1/notes", content="[" * 100_000, headers={"Content-Type": "application/json"})
        assert nested.status_code == 400
        replies = [http.get("/v1/affect") for _ in range(12)]
        assert (replies[-1].status_code, "Retry-After" in replies[-1].headers) == (429, True)
        (dreamd.home / "token").chmod(0o644)
        assert "open to other users" in http.get("/v1/affect").text


def test_no_generated_request_gets_a_server_error_or_an_undescribed_reply(server):
    server.dreamd.run("remember", "I keep bees.")
    schema = schemathesis.openapi.from_url(f"{server.address}/v1/openapi.json")
    checks = [schemathesis.checks.not_a_server_error, schemathesis.checks.response_schema_conformance]
    known = {"memory_id": server.dreamd.memory("bees")["id"], "run_id": 1}
    operations, statuses = [result.ok() for result in schema.get_all_operations()], []
    for operation in operations:

        @settings(max_examples=6, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
        @given(operation.as_strategy(), st.booleans())
        def ask(case, in_earnest):
            if in_earnest:  # most made-up scopes and ids go no further than the door
                case.query = {name: value for name, value in case.query.items() if name != "scope"}
                case.path_parameters |= {name: known[name] for name in known.keys() & case.path_parameters.keys()}
            reply = case.call_and_validate(headers={"Authorization": f"Bearer {server.secret}"}, checks=checks)
            statuses.append(reply.status_code)

        ask()
    assert statuses.count(200) > len(operations)
