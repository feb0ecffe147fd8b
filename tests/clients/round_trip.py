"""The steps that one real client goes through with dreamd, in a home folder of its own."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from provider import Provider, Tool, ToolCall
from terminal import PATIENCE, StepError, Terminal

from dreamd.models.backends import OWN_PROMPT_MARK

DREAMD = Path(sys.executable).with_name("dreamd")

WISH = "You skipped the linter again, and it has to run before every commit."
# Only the model has these words, so a memory that holds them was dreamed through the client.
HANDOVER = "The commit waits for the linter."
DREAMED = "Run the linter before every commit."
GREETING = "Good morning, shall we begin?"
REMEMBERED = "The staging database listens on port 6543."
# Gemini CLI takes a question mark that is typed this fast for its key for help.
QUESTION = "Tell me which port the staging database listens on."
SEARCH = "Please look up what I told you last time."
FAREWELL = "Is anybody still there?"
_DEFERRED_RECALL = "mcp__dreamd__recall"
_SEARCH_FOR_RECALL = f"select:{_DEFERRED_RECALL}"


def require(condition, problem):
    if not condition:
        raise StepError(problem)


class RoundTrip:
    STEPS = ("transcript", "dream", "start_hook", "prompt_hook", "mcp", "evidence", "uninstall")

    def __init__(self, client, folder, path, model_cache):
        self.client, self.home, self.project = client, folder / "home", folder / "shop"
        self.provider = Provider(self._answer)
        self.setup = client.setup(self.provider.url, str(self.project))
        self.environment = self.setup.variables | {
            "HOME": str(self.home),
            "PATH": os.pathsep.join([*map(str, path), os.defpath]),
            "HF_HOME": str(model_cache),
            "HF_HUB_OFFLINE": "1",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "DREAMD_HTTP__ENABLED": "false",
        }
        self.typed, self.running, self.terminal, self.wants_recall = [], ExitStack(), None, False
        self.project.mkdir(parents=True)
        self._run("git", "init", "--quiet")
        for name, content in self.setup.files.items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(content if isinstance(content, str) else json.dumps(content))

    def transcript(self):
        self._say(WISH)
        self._quit()

    def dream(self):
        self._run(DREAMD, "init", "--apply")
        first, transcripts = len(self.provider.requests), self._transcripts()
        self._run(DREAMD, "dream")
        calls = self.provider.requests[first:]
        require(calls and all(OWN_PROMPT_MARK in call.text for call in calls), "the client did not pass on the prompt")
        require(not (tools := [tool for call in calls for tool in call.tools]), f"the model was offered {tools}")
        require(self._transcripts() == transcripts, "the call was saved as a session")
        memories = [(each["scope"], each["text"]) for each in json.loads(self._run(DREAMD, "list", "--json"))]
        require(memories == [("me/shop", DREAMED)], f"the memory holds {memories}")

    def start_hook(self):
        self.running.enter_context(self._service())
        text = self._say(GREETING)[0].text
        require(text.count(DREAMED) == 1, f"the session's first request holds the memory {text.count(DREAMED)} times")
        require(HANDOVER in text, "the session's first request lacks the hand-over")

    def prompt_hook(self):
        self._run(DREAMD, "remember", REMEMBERED)
        count = self._say(QUESTION)[0].text.count(REMEMBERED)
        require(count == 1, f"the request holds the new memory {count} times")

    def mcp(self):
        self.wants_recall = True
        requests = self._say(SEARCH)
        require(not self.wants_recall, "dreamd's tools were not offered")
        require(WISH not in requests[0].text and WISH in requests[-1].text, "recall did not return the quote")

    def evidence(self):
        self._quit()
        self.running.close()
        folders = {path.parent for path in self._transcripts()}
        messages = json.loads(self._run(DREAMD, "read", *folders, "--json"))
        said = [(each["scope"], each["text"]) for each in messages if each["origin"] == "person"]
        require(sorted(said) == sorted(("me/shop", text) for text in self.typed), f"the person's words are {said}")

    def uninstall(self):
        self._run(DREAMD, "uninstall")
        request = self._say(FAREWELL)[0]
        self._quit()
        require(DREAMED not in request.text, "the memory is still in the prompt")
        require(not _recall_tool(request) and _DEFERRED_RECALL not in request.text, "dreamd's tools are still offered")
        require(DREAMED in self._run(DREAMD, "list"), "the memory is gone")

    def _answer(self, request):
        if OWN_PROMPT_MARK in request.text:
            return json.dumps(_consolidation(request))
        # A client offers no tools when it asks for a title or a suggestion.
        if not request.tools:
            return "Shop"
        if self.wants_recall and SEARCH in request.text:
            if tool := _recall_tool(request):
                self.wants_recall = False
                return ToolCall(tool, {"query": "skipped the linter"})
            # Claude Code names the tools of MCP servers, and offers only those that the model has searched for.
            if _DEFERRED_RECALL in request.text and _SEARCH_FOR_RECALL not in request.text:
                return ToolCall(Tool("ToolSearch"), {"query": _SEARCH_FOR_RECALL})
        return self._reply

    @property
    def _reply(self):
        return f"This is reply number {len(self.typed)}."

    def _say(self, prompt):
        """Sends a prompt, in a new session if none is open. Returns the requests that it led to."""
        self.typed.append(prompt)
        first, reply = len(self.provider.requests), self._reply.encode()
        if self.terminal:
            self.terminal.send(prompt)
        else:
            argv = [self.client.program, *self.setup.arguments, prompt]
            terminal = Terminal(argv, self.project, self.environment, self.setup.dialogs)
            self.terminal = self.running.enter_context(terminal)
        self.terminal.wait_for(lambda: any(reply in text for text in self._transcripts().values()), "the reply")
        requests = [each for each in self.provider.requests[first:] if each.tools and prompt in each.text]
        require(requests, "the prompt did not reach the model as it was typed")
        return requests

    def _quit(self):
        self.terminal.quit(self.client.quit)
        self.terminal = None

    def _transcripts(self):
        return {path: path.read_bytes() for path in self.home.glob(self.client.history)}

    @contextmanager
    def _service(self):
        """Runs the service, from the moment that it would tell systemd that it is ready."""
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.bind(address := str(self.home / "notify"))
            systemd.settimeout(PATIENCE)
            environment = self.environment | {"NOTIFY_SOCKET": address, "DREAMD_HOOKS__PROMPT": "true"}
            with (
                (self.home / "service.log").open("w") as log,
                subprocess.Popen([DREAMD, "run"], env=environment, stderr=log) as service,
            ):
                try:
                    while b"READY=1" not in systemd.recv(4096):
                        pass
                    yield
                finally:
                    service.terminate()

    def _run(self, *argv):
        done = subprocess.run(
            argv, cwd=self.project, env=self.environment, input="", capture_output=True, text=True, timeout=PATIENCE
        )
        require(done.returncode == 0, f"`{Path(argv[0]).name} {argv[1]}` failed: {done.stdout}{done.stderr}")
        return done.stdout


def _recall_tool(request):
    return next((tool for tool in request.tools if "dreamd" in str(tool) and tool.name.endswith("recall")), None)


def _consolidation(request):
    """Answers one of dreamd's two prompts: the reading of a session, or the check of its edits."""
    if '"verdicts"' in request.text:
        return {"verdicts": [{"n": 1, "verdict": "stands", "reason": ""}]}
    edit = {"op": "add", "text": DREAMED, "kind": "rule", "weight": "firm", "sources": [{"turn": "T1", "quote": WISH}]}
    return {"edits": [edit] if WISH in request.text and DREAMED not in request.text else [], "handover": HANDOVER}
