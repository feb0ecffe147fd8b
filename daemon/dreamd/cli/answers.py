"""Answers the commands that an agent waits for. The service does so on its socket; without it, the command does."""

import json
import socketserver
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from typing import Any

import structlog

from dreamd.api import Client, DreamdError, ForbiddenError, records
from dreamd.api.admin import Admin
from dreamd.app import App
from dreamd.cli.output import empty_scope_warning, json_text, source_line
from dreamd.cli.service_socket import LONGEST_LINE, Reply, Request, as_line
from dreamd.errors import describe
from dreamd.service.loop import Service
from dreamd.text.clean import one_line

OpenAdmin = Callable[[], AbstractContextManager[Admin]]
_MOST_SESSIONS = 1000
_SECONDS_TO_SEND = 10


def answer(request: Request, open_admin: OpenAdmin) -> Reply:
    """Answers `context`, `recall` or one message of MCP. The store is opened only if the answer needs it."""
    if request.call == "mcp":
        return _mcp(request, open_admin)
    with open_admin() as admin:
        return _context(request, admin) if request.call == "context" else _recall(request, admin)


def _client(request: Request, admin: Admin, *, create: bool = False) -> Client:
    client = admin.client()
    return client.within(request.scope) if request.scope else client.within_project(request.directory, create=create)


def _is_excluded(request: Request, client: Client) -> bool:
    return not request.scope and client.excludes(request.directory)


def _context(request: Request, admin: Admin) -> Reply:
    client = _client(request, admin)
    if _is_excluded(request, client):
        nothing = records.Context(scope=client.scope, text="", memories=[], more=0)
        return Reply(json_text(nothing) if request.options["json"] else "")
    context = client.context()
    if not request.options["json"]:
        admin.prepare_contexts()
    text = json_text(context) if request.options["json"] else context.text
    return Reply(text, empty_scope_warning(client.scope, admin.scopes()))


def search(client: Client, query: str, options: Mapping[str, Any]) -> list[records.Result]:
    """Recalls with the options of `dreamd recall`, as a request carries them."""
    return client.recall(
        query,
        limit=options["limit"],
        budget=options["budget"],
        as_of=datetime.fromisoformat(options["as_of"]) if options["as_of"] else None,
        peek=options["peek"],
        everywhere=options["everywhere"],
    )


def _recall(request: Request, admin: Admin) -> Reply:
    client, options = _client(request, admin), request.options
    results, everywhere = search(client, options["query"], options), options["everywhere"]
    warning = "" if everywhere else empty_scope_warning(client.scope, admin.scopes())
    if options["json"]:
        return Reply(json_text(results), warning)
    if not results:
        nothing = f"Nothing relevant in {'any project' if everywhere else client.scope}."
        return Reply("", "\n".join(filter(None, [warning, nothing])))
    return Reply("\n".join(_result_text(each, client.settings.zone, everywhere) for each in results), warning)


def _result_text(result: records.Result, zone: tzinfo, with_scope: bool) -> str:
    what = f"memory {result.id}" if result.id else "reflection" if result.day else "message"
    where = f" in {result.scope}" if with_scope and result.scope else ""
    mark = f"[{result.status or 'superseded'}] " if result.superseded else ""
    return f"{mark}{one_line(result.text)}\n    {what}{where}; {source_line(result.sources[0], zone)}"


def _mcp(request: Request, open_admin: OpenAdmin) -> Reply:
    from dreamd.mcp.stdio import reply_to  # The SDK is slow to import, and no other answer needs it.

    @contextmanager
    def open_client() -> Iterator[Client]:
        if request.options["off"]:
            raise ForbiddenError("the user has switched memory off for this session")
        with open_admin() as admin:
            # A plain folder gets a scope too, or the agent's notes on it would be shown in every other.
            client = _client(request, admin, create=True)
            if _is_excluded(request, client):
                raise ForbiddenError("the user has excluded this project from memory")
            yield replace(client, agent=request.options["agent"])

    return Reply(reply_to(request.options["message"], request.options["handshake"], open_client))


class _Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, service: Service) -> None:
        super().__init__(str(service.home.socket), _Handler)
        self.service = service
        self._shown: OrderedDict[tuple[str, str], set[str]] = OrderedDict()
        self._lock = threading.Lock()

    def shown_in(self, session: str, client: Client) -> set[str]:
        """Returns the texts that the session has been given, which at its first prompt are the start block's."""
        key = (session, client.scope)
        start_block = set() if key in self._shown else {memory.text for memory in client.context().memories}
        with self._lock:
            shown = self._shown.setdefault(key, start_block)
            self._shown.move_to_end(key)
            while len(self._shown) > _MOST_SESSIONS:
                self._shown.popitem(last=False)
        return shown


class _Handler(socketserver.StreamRequestHandler):
    """Answers one request. To decline, it closes the connection."""

    server: _Server
    timeout = _SECONDS_TO_SEND

    def handle(self) -> None:
        service = self.server.service
        try:
            request = Request(**json.loads(self.rfile.readline(LONGEST_LINE)))
            store, settings = service.store, service.settings
            if store and request.fingerprint in (None, settings.fingerprint):
                self._answer(request, Admin(App(store, settings, service.home, datetime.now(UTC))))
        except DreamdError as error:
            with suppress(OSError):
                self.wfile.write(as_line(Reply(err=f"dreamd: {error}", status=error.exit_status)))
        except (BrokenPipeError, ConnectionResetError):
            pass  # The command has stopped waiting.
        except Exception as error:
            structlog.get_logger().error("a command was not answered", reason=describe(error))

    def _answer(self, request: Request, admin: Admin) -> None:
        if request.call == "prompt":
            self._add_to_prompt(request, admin)
        elif request.call == "end":
            admin.queue_light()
            self.wfile.write(as_line(Reply()))
        else:
            self.wfile.write(as_line(answer(request, lambda: nullcontext(admin))))

    def _add_to_prompt(self, request: Request, admin: Admin) -> None:
        if not admin.app.settings.hooks.prompt or _is_excluded(request, client := _client(request, admin)):
            return
        shown = self.server.shown_in(request.options["session"], client)
        added = client.additions(request.options["prompt"], shown=shown)
        self.wfile.write(as_line(Reply(added.text)))
        # This is not reached if the hook has stopped waiting, so those lines are offered again.
        shown.update(memory.text for memory in added.memories)


@contextmanager
def answering(service: Service) -> Iterator[None]:
    """Answers on the home's socket, from threads. The caller holds the service's lock."""
    service.home.socket.unlink(missing_ok=True)
    with _Server(service) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield
        finally:
            service.home.socket.unlink(missing_ok=True)
            server.shutdown()
