"""A made-up session in every format. The fuzzer starts from these."""

from typing import Any

TOKEN = "ghp_Zq7vK2mXw9Lp4Rt8Bn3Hs6Jd1Fc5"
SAID = f"We deploy with Nomad, using {TOKEN} for now."
TIME = "2026-03-02T12:00:00Z"
Record = dict[str, Any]


def _text(kind: str = "text") -> list[Record]:
    return [{"type": kind, "text": SAID}]


def _claude(uuid: str, role: str, content: object, **more: object) -> Record:
    record = {"type": role, "uuid": uuid, "parentUuid": f"p{uuid}", "sessionId": "s", "cwd": "/nowhere/shop"}
    return record | {"timestamp": TIME, "message": {"id": "r", "model": "m", "content": content}} | more


def _bash(call: str, command: str, status: int) -> list[Record]:
    result = {"type": "tool_result", "tool_use_id": call, "is_error": bool(status), "content": f"Exit code {status}"}
    return [
        _claude(call, "assistant", [{"type": "tool_use", "id": call, "name": "Bash", "input": {"command": command}}]),
        _claude(f"{call}.", "user", [result]),
    ]


def _codex(kind: str, **payload: object) -> Record:
    return {"timestamp": TIME, "type": kind, "payload": payload}


def _node(key: str, parent: str | None, role: str) -> Record:
    content = {"content_type": "text", "parts": [SAID, {"content_type": "audio_transcription", "text": SAID}]}
    message = {"id": key, "author": {"role": role}, "create_time": 1772452800.5, "content": content, "metadata": {}}
    return {"parent": parent, "message": message | {"recipient": "all"}}


def _openclaw(key: str, parent: str | None, role: str, **more: object) -> Record:
    message = {"role": role, "content": _text()} | more
    return {"type": "message", "id": key, "parentId": parent, "timestamp": TIME, "message": message}


_ANSWER = [{"type": "tool_result", "content": "User has answered your questions: ..."}]
_CALL = {"id": "c", "function": {"name": "bash", "arguments": '{"command": "make test"}'}}
_CHAT = [
    {"role": "user", "content": _text(), "name": "Ana"},
    {"role": "assistant", "content": SAID, "tool_calls": [_CALL]},
    {"role": "tool", "tool_call_id": "c", "content": "exit code 1"},
]
_GEMINI_HEADER = {"sessionId": "s", "projectHash": "h", "kind": "main"}
_GEMINI = [
    {"id": "1", "timestamp": TIME, "type": "user", "content": [{"text": SAID}], "displayContent": SAID},
    {"id": "2", "timestamp": TIME, "type": "gemini", "content": SAID, "toolCalls": [{"name": "read_file"}]},
]
_OWN = {"session": "s", "id": "1", "time": TIME, "speaker": "Ana", "scope": "ana/shop", "kind": "note", "tags": ["t"]}

RECORDS: dict[str, list[Record]] = {
    "own": [_OWN | {"role": "user", "text": SAID}, *_CHAT],
    "chat": [{"messages": _CHAT}],
    "claude-code": [
        _claude("1", "user", SAID, origin={"kind": "human"}),
        _claude("2", "assistant", _text()),
        _claude("3", "assistant", _text()),
        *_bash("4", "python -m pytest", 1),
        *_bash("5", "python3 -m pytest", 0),
        _claude("6", "user", _ANSWER, toolUseResult={"answers": {"Q": SAID}}),
        _claude("7", "attachment", None, attachment={"type": "queued_command", "prompt": SAID}),
    ],
    "codex": [
        _codex("session_meta", id="s", cwd="/nowhere/shop", source="cli", timestamp=TIME),
        _codex("turn_context", turn_id="0" * 32),
        _codex("event_msg", type="user_message", message=SAID),
        _codex("response_item", type="function_call", name="shell", call_id="c", arguments='{"cmd": ["make"]}'),
        _codex("response_item", type="function_call_output", call_id="c", output="exit code 2"),
        _codex("response_item", type="message", role="assistant", content=_text("output_text")),
        _codex("event_msg", type="item_completed", item={"type": "UserMessage", "content": _text()}),
        _codex("event_msg", type="thread_rolled_back", num_turns=1),
        {"type": "message", "role": "user", "content": _text("input_text")},
    ],
    "gemini-log": [_GEMINI_HEADER, *_GEMINI, {"$set": {"messages": _GEMINI}}, {"$rewindTo": "2"}],
    "gemini": [_GEMINI_HEADER | {"messages": _GEMINI}],
    "openclaw": [
        {"type": "session", "id": "s", "version": 3},
        _openclaw("1", None, "user", provenance={"kind": "external_user"}),
        _openclaw("2", "1", "assistant", model="m"),
        _openclaw("3", "2", "user", __openclaw={"senderIsOwner": False, "senderName": "Bo"}),
        {"type": "custom", "id": "4", "data": {"runId": "r"}},
    ],
    "chatgpt": [
        {"id": "s", "current_node": "b", "mapping": {"a": _node("a", None, "user"), "b": _node("b", "a", "assistant")}}
    ],
    "claude-ai": [
        {
            "uuid": "s",
            "current_leaf_message_uuid": "b",
            "chat_messages": [
                {"uuid": "a", "sender": "human", "created_at": TIME, "text": SAID},
                {"uuid": "b", "parent_message_uuid": "a", "sender": "assistant", "content": _text()},
            ],
        }
    ],
}

NOTE = f"""---
type: journal
tags: [boats, home]
date: 2026-03-02
scope: me/boats
---
{SAID}

## 2026-03-09 Monday

Things I never do:
- row at night
1. skip {TOKEN}

> quoted
""".split("\n")

# What the readers look for inside text.
MARKS = [
    *(
        "<system-reminder>|</system-reminder>|<system-reminder |<ide_x>|<a-hook>|<command-args>|<dreamd-memory>|"
        "</dreamd-memory>|<!-- dreamd:begin|<!-- dreamd:end -->|<!--|-->|<cwd>|</cwd>|<image name=|<skill>|"
        "<session_context>|User steering update:|<user_input>|Workspace Directories:**|<antThinking>|\ue200|【|†|"
        "[[reply_to|[[|NO_REPLY|Context:|Untrusted context (|⟦openclaw:ctx⟧|(untrusted metadata):|```json\n|```bash|"
        "System: [|Delivery: |[message_id:|[Mon 2026-03-02 12:00]|exit code |<returncode>|cd x && |# Memory of me\n|"
        "`dreamd recall` can find |- |1. |> |## |---\n|type: |tags: |date: |scope: |draft: |&a |*a |!!|- [a](|"
        "## Light Sleep|<!-- openclaw:dreaming:rem:start -->|2026-02-30|2026-03-09|/|../|word"
    ).split("|"),
]
