"""Does with an installed dreamd what the README tells a newcomer to. Scripts stand in for the agent and systemctl."""

import json
import re
import shlex
import socket
import time
import urllib.request
import uuid
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from urllib.parse import urljoin

from user import require

SAID = "we ship the shop with Nomad these days"
LINE = "We deploy the shop with Nomad."
EDIT = {"op": "add", "text": LINE, "kind": "fact", "weight": "firm", "sources": [{"turn": "T1", "quote": SAID}]}
AGENT = f"""#!/bin/sh
reply={shlex.quote(json.dumps({"edits": [EDIT]}))}
while read -r line; do
    case $line in *'"verdicts"'*) reply='{{"verdicts": [{{"n": 1, "verdict": "stands"}}]}}';; esac
done
echo "$reply"
"""
SYSTEMCTL = '#!/bin/sh\necho "$@" >> "$HOME/systemctl.log"\n'
OWN_SETTINGS = {"theme": "dark"}
PAGES = ("/", "/inbox", "/night", "/runs", "/memories", "/prompt", "/report", "/graph", "/health")


def first_day(user):
    project, settings = set_up_an_agent(user)
    user.run("dreamd", "init", "--apply")
    (start,) = json.loads(settings.read_text())["hooks"]["SessionStart"]
    user.run("dreamd", "dream")
    block = user.run("sh", "-c", start["hooks"][0]["command"], cwd=project)
    require(LINE in block, "the agent's start hook does not print what was dreamed", block)
    for command in (["context"], ["recall", "how do we deploy?"], ["review", "--json"], ["diary"]):
        printed = user.run("dreamd", *command, cwd=project)
        require(LINE in printed, f"`dreamd {command[0]}` does not show what was dreamed", printed)
    user.run("dreamd", "report", cwd=project)

    unit = user.home / ".config/systemd/user/dreamd.service"
    user.run("dreamd", "service", "install")
    require("restart dreamd.service" in (user.home / "systemctl.log").read_text(), "the service was not started")
    use_the_service(user, shlex.split(re.search("^ExecStart=(.*)", unit.read_text(), re.M)[1]), project)

    user.run("dreamd", "uninstall")
    require(json.loads(settings.read_text()) == OWN_SETTINGS, "uninstall left hooks", settings.read_text())
    require(not unit.exists(), "uninstall left the unit")
    require(LINE in user.run("dreamd", "list", cwd=project), "uninstall took the memory")


def set_up_an_agent(user):
    """Returns a project in which Claude Code was used yesterday, and Claude Code's settings."""
    project, session = user.home / "shop", str(uuid.uuid4())
    user.run("git", "init", "-q", project)
    turn = {
        "type": "user",
        "sessionId": session,
        "uuid": str(uuid.uuid4()),
        "cwd": str(project),
        "timestamp": (datetime.now(UTC) - timedelta(days=1)).isoformat(),
        "message": {"role": "user", "content": f"Mind that {SAID}."},
    }
    user.write(f".claude/projects/shop/{session}.jsonl", json.dumps(turn) + "\n")
    user.write(".local/bin/claude", AGENT, 0o755)
    user.write(".local/bin/systemctl", SYSTEMCTL, 0o755)
    # The maintainer's own service may have the usual port.
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        user.variables["DREAMD_HTTP__PORT"] = str(free.getsockname()[1])
    return project, user.write(".claude/settings.json", json.dumps(OWN_SETTINGS))


def use_the_service(user, command, project):
    address, log = f"http://127.0.0.1:{user.variables['DREAMD_HTTP__PORT']}", user.home / "service.log"
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())

    def get(path):
        with browser.open(urljoin(address, path), timeout=60) as response:
            return response.read().decode()

    def is_ready():
        with suppress(OSError):
            return bool(get("/readyz"))
        return False

    with user.running(*command, log=log) as service:
        deadline = time.monotonic() + 120
        while not is_ready():
            require(service.poll() is None and time.monotonic() < deadline, "no service", log.read_text())
            time.sleep(0.5)
        get(user.run("dreamd", "web", "--no-open", cwd=project).strip())
        pages = {path: get(path) for path in PAGES}
        require(LINE in pages["/"], "the review page does not show what was dreamed", pages["/"])
        linked = r'"(/(?:static|memories|conversations|runs)/[^"?#]+)'
        for path in set(re.findall(linked, "".join(pages.values()))):
            require(get(path), f"{path} is empty")
        require(LINE in user.run("dreamd", "recall", "deploy", cwd=project), "recall fails beside the service")
        search_over_mcp(user, project)
        user.run("dreamd", "status")
    require(service.returncode == 0, f"the service ended with {service.returncode}", log.read_text())


def search_over_mcp(user, project):
    server = json.loads((user.home / ".claude.json").read_text())["mcpServers"]["dreamd"]
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "check", "version": "1"}}
    calls = [("initialize", hello), ("tools/call", {"name": "recall", "arguments": {"query": "deploy"}})]
    given = "".join(
        json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}) + "\n"
        for number, (method, params) in enumerate(calls)
    )
    printed = user.run(server["command"], *server["args"], cwd=project, given=given)
    require(LINE in printed, "the agent's MCP server does not find what was dreamed", printed)
