"""How a chat endpoint's answers and failures are taken, and what they cost."""

import socket
import time
from contextlib import nullcontext
from datetime import UTC, datetime
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from dreamd.config.schema import Budget, Chat, Embedding
from dreamd.errors import DreamdError
from dreamd.models import chat, embedding_endpoint
from dreamd.models.backends import ModelError, UnavailableError
from dreamd.models.chat import CapReachedError, ChatModel, Meter, Prompt, Reply
from dreamd.models.embedder import embedder_for
from dreamd.models.http import reason_in
from dreamd.store.calls import Spend
from harness import ModelServer, completion


class Animal(Reply):
    name: str


PROMPT = Prompt("light", 'Name the animal, as in {"name": ""}.', Animal)
MATERIAL = "I keep bees behind the old chapel.\nThey like a mild temperature."
BEE = '{"name": "bee"}'
CHINESE, RUSSIAN = "我们昨天把数据库迁移到了新的服务器。", "Вчера мы перенесли базу данных на новый сервер. "


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr(chat, "time", SimpleNamespace(monotonic=time.monotonic, sleep=waits.append))
    monkeypatch.setattr(embedding_endpoint, "time", SimpleNamespace(sleep=waits.append))
    return waits


@pytest.fixture
def model(store, endpoint):
    def answering(*answers, budget=None, path="/v1", **settings):
        """The last answer is repeated."""
        endpoint.chat = lambda _: answers[min(len(endpoint.chats), len(answers)) - 1]
        settings = {"base_url": f"http://127.0.0.1:{endpoint.server_port}{path}", "model": "small"} | settings
        return ChatModel(Chat(**settings), store, Meter(store, budget or Budget(), "me", datetime.now(UTC)), "me")

    return answering


def error(status, message, headers=None, **fields):
    return status, {"error": {"message": message, **fields}}, headers or {}


def failure_of(model, material=MATERIAL):
    with pytest.raises(ModelError) as caught:
        model.ask(PROMPT, material)
    return caught.value


def test_retry_after_is_waited_for_and_a_refused_request_costs_no_tokens(model, waits):
    slow_down = [error(429, "slow", {"Retry-After": "20"}), error(503, "busy", {"retry-after-ms": "1500"})]
    asked = model(*slow_down, completion(BEE, prompt_tokens=30))
    assert asked.ask(PROMPT, MATERIAL).name == "bee"
    assert (waits, asked.meter.spend.calls, asked.meter.spend.tokens) == ([20, 1.5], 3, 35)


@pytest.mark.parametrize(
    ("told", "expected"),
    [("86400", []), (formatdate(2**33, usegmt=True), []), ("7", [7, 7]), ("soon", [1, 4]), ("-1", [1, 4])],
)
def test_a_rate_limit_that_outlasts_the_tries_or_the_deadline_ends_all_requests(model, waits, told, expected):
    failure = failure_of(model(error(429, "Rate limit reached", {"Retry-After": told})))
    assert (type(failure), "Rate limit reached" in str(failure), waits) == (UnavailableError, True, expected)


def test_refused_requests_count_as_calls(model, endpoint):
    with pytest.raises(CapReachedError, match="429"):
        model(error(429, "slow"), budget=Budget(calls=2)).ask(PROMPT, MATERIAL)
    assert len(endpoint.chats) == 2


def test_nothing_is_spent_when_nothing_listens(dreamd, model):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        asked = model(base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}/v1?code=private", budget=Budget(calls=1))
        failure = failure_of(asked)
    assert (type(failure), "/v1 cannot be reached" in str(failure)) == (UnavailableError, True)
    assert (asked.meter.spend, dreamd.sql("SELECT * FROM calls")) == (Spend(), [])


def test_what_no_request_can_pass_is_told_at_once_with_its_remedy(model, endpoint):
    for answer, ending in [
        (error(429, "You exceeded your quota.", code="insufficient_quota"), "429: You exceeded your quota"),
        (error(402, "Insufficient Balance"), "402: Insufficient Balance"),
        (error(200, "Out of credits", code=402), "error: Out of credits"),
        (error(401, "Wrong key: open-sesame"), "Wrong key: [secret]; check chat.api_key"),
        ((400, [{"error": {"message": "API key not valid."}}]), "not valid; check chat.api_key"),
        ((404, "<html>Not here</html>"), "404; check chat.base_url and chat.model"),
        (error(400, "Unsupported parameter: 'max_tokens'"), "check chat.reply_tokens_field and chat.reply_tokens"),
        (error(400, "'temperature' does not support 0"), "'temperature' does not support 0; check chat.temperature"),
        (error(400, "This response_format type is unavailable now"), '"json_object" or "none"'),
    ]:
        endpoint.chats.clear()
        asked = model(answer, api_key="open-sesame", temperature=0, reply_tokens=9)
        failure = failure_of(asked)
        assert str(failure).endswith(ending)
        assert (type(failure), len(endpoint.chats), asked.meter.spend.tokens) == (UnavailableError, 1, 0)


def test_what_may_be_due_to_the_prompt_fails_only_that_request(model, endpoint):
    for answer, ending, tries in [
        (error(400, "The prompt was filtered", code="content_filter"), "400: The prompt was filtered", 1),
        (error(403, "Your input was flagged"), "403: Your input was flagged", 1),
        (completion(None, "content_filter"), "withheld the reply: content_filter", 1),
        ((200, {"choices": [{"message": {"refusal": "I cannot help."}}]}), "refused: I cannot help", 1),
        (error(200, "overloaded"), "error: overloaded", 1),
        ((200, {"choices": [{"error": {"message": "provider died"}}]}), "error: provider died", 1),
        (error(400, "max_tokens and the input exceed the context length"), "lower chat.context_tokens", 1),
        (error(400, f"Cannot read {MATERIAL}"), "400: Cannot read …", 1),
        (error(500, "runner crashed"), "500: runner crashed", 3),
        ((200, "Welcome"), "other than a completion", 3),
    ]:
        endpoint.chats.clear()
        failure = failure_of(model(answer, temperature=0, reply_tokens=9))
        assert str(failure).endswith(ending)
        assert (isinstance(failure, UnavailableError), len(endpoint.chats)) == (False, tries)


@pytest.mark.parametrize(
    ("body", "shown"),
    [
        (f"Bad input:\n{MATERIAL} Try again.", "Bad input: … Try again"),
        (f"Bad input: {MATERIAL[:40]!r}", "Bad input: '…'"),
        ("The word 'chapel' is banned", "The word '…' is banned"),
        (f"无效：{CHINESE[:9]}", "无效：…"),
        (f"Bad: {CHINESE.encode('unicode_escape').decode()}", "Bad: …"),
        ({"detail": [{"msg": "Field required", "input": MATERIAL}]}, "Field required"),
        ("Upstream took sk-" + "A1" * 15, "Upstream took [secret]"),
        ("x" * 5000, "x" * 240),
    ],
    ids=range(8),
)
def test_a_reason_is_one_short_line_without_the_prompt_or_secrets(body, shown):
    assert reason_in(body, [MATERIAL, CHINESE], None) == shown


@pytest.mark.parametrize(("setting", "sent"), [("json_object", {"type": "json_object"}), ("none", None)])
def test_a_server_without_schemas_is_asked_in_another_way(model, endpoint, setting, sent):
    assert model(completion(BEE), response_format=setting).ask(PROMPT, MATERIAL).name == "bee"
    (request,) = endpoint.chats
    assert (request.get("response_format"), "temperature" in request) == (sent, False)
    assert not sent or "JSON" in request["messages"][0]["content"]


def test_only_ollama_gets_a_temperature_that_nobody_set():
    def sent(port, **settings):
        return Chat(base_url=f"http://127.0.0.1:{port}/v1", model="small", **settings).temperature_sent

    assert (sent(11434), sent(11434, temperature=0), sent(8080)) == (0.2, 0, None)


def counting(characters_a_token, window=10**6, cut_to=None):
    def answer(request):
        tokens = int(sum(len(message["content"]) for message in request["messages"]) / characters_a_token)
        return completion(BEE, prompt_tokens=cut_to if tokens > window else tokens)

    return answer


def test_a_silent_cut_is_noticed_in_any_script(model, endpoint):
    asked = model()
    for material, server in [
        (CHINESE * 300, counting(1.2, 4096, 4096)),
        (CHINESE * 300, counting(1.2, 4096, 2050)),
        (CHINESE * 300, counting(1.2, 3000, 1502)),
        (RUSSIAN * 200, counting(2.2, 4096, 4095)),
        (RUSSIAN * 200, counting(2.2, 4096, 2050)),
        (MATERIAL * 300, counting(4, 4096, 4096)),
    ]:
        endpoint.chat = server
        assert "lower chat.context_tokens" in str(failure_of(asked, material))


def test_an_efficient_tokenizer_is_not_taken_for_a_cut(model, endpoint):
    asked = model()
    for material, server, calls in [
        (CHINESE * 300, counting(2), 1),
        (RUSSIAN * 200, counting(5.5), 1),
        ("=" * 5000, counting(12), 2),
        ("x" * (4 * 2050 - len(PROMPT.instructions)), counting(4), 2),
    ]:
        endpoint.chat, endpoint.chats = server, []
        assert (asked.ask(PROMPT, material).name, len(endpoint.chats)) == ("bee", calls)


def test_no_openai_variable_has_any_effect(model, endpoint, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID", "BASE_URL"):
        monkeypatch.setenv(f"OPENAI_{name}", "foreign")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "authorization: Bearer foreign\nX-Team: foreign\nUser-Agent: foreign")
    for key in (None, "ours"):
        asked = model(completion(BEE), api_key=key)
        asked.ask(PROMPT, MATERIAL, fresh=True)
        embedder_for(Embedding(base_url=asked.settings.base_url, model="small", api_key=key)).embed(["bee"])
    assert [each["Authorization"] for _, each in endpoint.envelopes] == ["Bearer none"] * 2 + ["Bearer ours"] * 2
    assert not any("foreign" in str(headers) for _, headers in endpoint.envelopes)


def test_a_proxy_in_the_environment_is_used(model, endpoint, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{endpoint.server_port}")
        monkeypatch.setenv("no_proxy", "")
        assert model(completion(BEE), base_url=url).ask(PROMPT, MATERIAL).name == "bee"
        assert [path for path, _ in endpoint.envelopes] == [f"{url}/chat/completions"]
        monkeypatch.setenv("http_proxy", "gopher://127.0.0.1")
        assert "check the proxy" in str(failure_of(model(base_url=url), "Another text."))


def test_a_redirect_is_followed_and_another_server_gets_no_key(model):
    with ModelServer() as other:
        other.chat = lambda _: completion(BEE)
        moved = 307, {}, {"Location": f"http://127.0.0.1:{other.server_port}/v1/chat/completions"}
        assert model(moved, path="/v1?api-version=1", api_key="ours").ask(PROMPT, MATERIAL).name == "bee"
    assert ["ours" in str(headers) for _, headers in other.envelopes] == [False]


@pytest.mark.parametrize("key", ["open\nsesame", "open sésame"])
def test_a_key_that_cannot_be_sent_is_told_but_not_shown(model, key):
    failure = str(failure_of(model(completion(BEE), api_key=key)))
    assert ("the key or the address holds a character" in failure, "open" in failure) == (True, False)


@pytest.mark.parametrize(
    ("failures", "expected", "complaint"),
    [
        ([error(429, "slow", {"Retry-After": "20"}), error(503, "busy")], [20, 1], None),
        ([error(502, "away")] * 3, [0.5, 1], "502: away"),
        ([error(429, "tomorrow", {"Retry-After": "86400"})], [], "429: tomorrow"),
        ([error(401, "no")], [], "check embedding.api_key"),
    ],
)
def test_the_embedder_tries_again_only_while_the_server_is_busy(endpoint, waits, failures, expected, complaint):
    answers = iter(failures)
    endpoint.fault = lambda _: next(answers, (200, {"data": [{"embedding": [3, 4]}]}))
    embedder = embedder_for(Embedding(base_url=f"http://127.0.0.1:{endpoint.server_port}/v1", model="small"))
    with pytest.raises(DreamdError, match=complaint) if complaint else nullcontext():
        assert embedder.embed(["bee"])[0].tolist() == pytest.approx([0.6, 0.8])
    assert waits == pytest.approx(expected, rel=0.25)


@pytest.mark.parametrize(("chat_path", "embedding_path"), [("", "/"), ("/chat/completions", "/embeddings")])
def test_an_azure_url_keeps_its_version(model, endpoint, chat_path, embedding_path):
    root, query = "/openai/deployments/small", "?api-version=2024-10-21"
    model(completion(BEE), path=root + chat_path + query, api_key="ours").ask(PROMPT, MATERIAL)
    url = f"http://127.0.0.1:{endpoint.server_port}{root}{embedding_path}{query}"
    embedder_for(Embedding(base_url=url, model="small", api_key="ours")).embed(["bee"])
    assert [(path, headers["api-key"]) for path, headers in endpoint.envelopes] == [
        (f"{root}/chat/completions{query}", "ours"),
        (f"{root}/embeddings{query}", "ours"),
    ]
