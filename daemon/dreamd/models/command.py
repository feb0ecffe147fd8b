"""Reaches a chat model through a program that takes the prompt on stdin and prints the reply."""

import os
import re
import selectors
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from dreamd.agents import AGENTS, moved_roots
from dreamd.config.home import Home
from dreamd.config.schema import Chat
from dreamd.models.backends import (
    OWN_PROMPT_MARK,
    Completion,
    ModelError,
    RefusedError,
    Request,
    SlowReplyError,
    UnavailableError,
    without_echoes,
)
from dreamd.text.clean import clean, one_line
from dreamd.text.redact import redact

# Anything longer is the model's own prose, which another try may mend.
_LONGEST_COMPLAINT = 500
_PROMPT_REJECTED = re.compile(
    r"(?:usage|content)[ _]polic|content[ _]filter|flagged|prohibited|too long|context[ _](?:length|window)", re.I
)
MOST_OUTPUT = 4 * 2**20
_CHUNK = 2**16
_POLL_SECONDS = 0.05
_LONGEST_SHOWN = 240
_LONGEST_SEARCHED = 2000
_LINES_SEARCHED = 200
# A run of this many bytes that the prompt holds too is taken to be copied from it.
_ECHO_BYTES = 24
_ASIDE = re.compile(r"warning\b|at .*(?::\d+\)?|\(<anonymous>\))(?: \{)?$", re.I)
_CAUSE = re.compile(
    r"\b(?:limit|quota|credit|log(?:ged)? ?(?:in|out)|sign in|auth|unauthori|api.?key|40[123]|429)", re.I
)
_TROUBLE = re.compile(r"error|fail|invalid|unknown|cannot|not found|no such|requires", re.I)


class Command:
    """Runs a command from the settings in an empty folder."""

    def __init__(self, argv: list[str], setting: str = "chat.command") -> None:
        self._argv, self._setting = argv, setting

    def complete(self, request: Request) -> Completion:
        with tempfile.TemporaryDirectory(prefix="dreamd-chat-") as folder:
            title = f"{self._setting} {self._argv[0]}"
            return Completion(_ask_program(title, self._argv, request, Path(folder), _child_environment()))


class AgentProgram:
    """Runs the user's own agent as the chat model, with its login, provider and model."""

    def __init__(self, name: str, settings: Chat, home: Home) -> None:
        self._agent, self._settings, self._home = AGENTS[name], settings, home

    def complete(self, request: Request) -> Completion:
        agent = self._agent
        if not (program := find_executable(agent.program, self._settings)):
            raise UnavailableError(
                f"{agent.title}'s program `{agent.program}` is neither on PATH nor in chat.agent_folders; "
                "run `dreamd init --apply` in a shell that finds it"
            )
        instructions, material = agent.escape(request.instructions), agent.escape(request.material)
        request = replace(request, instructions=instructions, material=material)
        try:
            # The folder is always the same, since an agent keeps a record of each one that it has worked in.
            folder = self._home.private_folder(self._home.agents.name, agent.name, "dreamd-chat")
            environment = _child_environment() | {"PATH": self._path_for(program), "PWD": str(folder)}
            with agent.as_model(folder) as call:
                argv = [str(program), *call.arguments]
                reply = _ask_program(agent.title, argv, request, folder, environment | call.variables)
        except OSError as error:
            raise UnavailableError(f"could not prepare {agent.title}: {error.filename}: {error.strerror}") from None
        return Completion(agent.unescape(reply))

    def _path_for(self, program: Path) -> str:
        """Returns its PATH. One from `agent_folders` gets the node recorded with it, as the system's may be older."""
        inherited, recorded = path_folders(), [str(folder) for folder in self._settings.agent_folders]
        on_path = program.parent in map(Path, inherited)
        return os.pathsep.join(dict.fromkeys(inherited + recorded if on_path else recorded + inherited))


def _child_environment() -> dict[str, str]:
    """Returns the environment without dreamd's variables, which can hold keys. DREAMD_OFF silences its hook."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("DREAMD_", "PG")) and name not in ("NOTIFY_SOCKET", "CREDENTIALS_DIRECTORY")
    }
    return inherited | moved_roots() | {"DREAMD_OFF": "1"}


def _ask_program(
    title: str, argv: Sequence[str], request: Request, folder: Path, environment: Mapping[str, str]
) -> str:
    prompt = f"{OWN_PROMPT_MARK}\n{request.instructions}\n\n{request.material}\n"
    try:
        outcome = _run(argv, prompt.encode(errors="replace"), folder, environment, request.timeout)
    except OSError as error:
        raise UnavailableError(f"could not run {title}: {error.strerror}") from None
    reply = outcome.output.strip()
    is_short = len(reply) <= _LONGEST_COMPLAINT

    def explained(what: str, printed: str) -> str:
        words = _reason_in(printed, prompt)
        return f"{title} {what}: {words}" if words else f"{title} {what}"

    if outcome.overflowed:
        raise ModelError(f"{title} printed more than {MOST_OUTPUT // 2**20} MiB")
    if outcome.status is None:
        raise SlowReplyError(f"{title} did not answer within {request.timeout:.0f} s")
    if outcome.status:
        # What starts like a reply is full of the person's words, so it is no explanation while stderr has one.
        printed = (
            outcome.errors if outcome.errors.strip() and reply.startswith(("{", "`")) else f"{outcome.errors}\n{reply}"
        )
        ending = f"exited with {outcome.status}" if outcome.status > 0 else f"was ended by signal {-outcome.status}"
        raise _failure(explained(ending, printed))
    if request.schema and is_short and "{" not in reply:
        raise _failure(explained("printed no JSON", reply or outcome.errors))
    return outcome.output


def _failure(message: str) -> ModelError:
    """Tells a rejected prompt from a program that is down, so that one prompt cannot block the rest."""
    return RefusedError(message) if _PROMPT_REJECTED.search(message) else UnavailableError(message)


@dataclass(frozen=True)
class _Outcome:
    status: int | None
    """The exit status, or None if the program had to be stopped."""
    output: str
    errors: str
    """The end of stderr."""
    overflowed: bool


def _run(argv: Sequence[str], given: bytes, folder: Path, environment: Mapping[str, str], timeout: float) -> _Outcome:
    """Runs the program with bounded time and output, and then kills whatever it has left running."""
    output, errors, pipe = bytearray(), bytearray(), subprocess.PIPE
    with subprocess.Popen(
        argv, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, cwd=folder, env=environment, start_new_session=True
    ) as process:
        try:
            status = _exchange(process, memoryview(given), output, errors, time.monotonic() + timeout)
        finally:
            # macOS refuses the signal if the whole group has ended already.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    return _Outcome(status, output.decode(errors="replace"), errors.decode(errors="replace"), len(output) > MOST_OUTPUT)


def _exchange(
    process: "subprocess.Popen[bytes]", given: memoryview, output: bytearray, errors: bytearray, deadline: float
) -> int | None:
    """Ends with the program and not with its pipes, which a child that it left running may hold open."""
    assert process.stdin and process.stdout and process.stderr
    with selectors.DefaultSelector() as selector:
        os.set_blocking(process.stdin.fileno(), False)
        selector.register(process.stdin, selectors.EVENT_WRITE)
        selector.register(process.stdout, selectors.EVENT_READ, output)
        selector.register(process.stderr, selectors.EVENT_READ, errors)
        while time.monotonic() < deadline and len(output) <= MOST_OUTPUT:
            status = process.poll()
            ready = selector.select(_POLL_SECONDS if status is None else 0)
            if status is not None and not ready:
                return status
            for key, _ in ready:
                if key.fileobj is process.stdin:
                    if not (given := _write(key.fd, given)):
                        selector.unregister(process.stdin)
                        process.stdin.close()
                elif chunk := os.read(key.fd, _CHUNK):
                    key.data.extend(chunk)
                else:
                    selector.unregister(key.fileobj)
            del errors[:-MOST_OUTPUT]
    return None


def _write(descriptor: int, given: memoryview) -> memoryview:
    """Returns what is still to be written."""
    try:
        return given[os.write(descriptor, given[:_CHUNK]) :]
    except BlockingIOError:
        return given
    except BrokenPipeError:
        return given[:0]


def _reason_in(printed: str, prompt: str) -> str:
    """Returns the line that best explains a failure. The last counts most, as banners and retries come first."""
    said = one_line(clean(prompt))
    # It is redacted whole, since a key can span lines.
    lines = [one_line(line) for line in redact(clean(printed.replace(prompt.strip(), "\n"))).splitlines()]
    own = [line for line in lines[-_LINES_SEARCHED:] if re.search(r"\w", line) and line not in said]
    own = [line for line in own if not _ASIDE.match(line)] or own
    reasons = [*filter(_CAUSE.search, own)] or [*filter(_TROUBLE.search, own)] or own
    if not reasons:
        return ""
    line = without_echoes(reasons[-1][:_LONGEST_SEARCHED], [clean(prompt), ascii(prompt)], _ECHO_BYTES)
    return line if len(line) <= _LONGEST_SHOWN else f"{line[: _LONGEST_SHOWN - 1]}…"


def find_executable(file_name: str, settings: Chat) -> Path | None:
    """Looks on PATH, then in `chat.agent_folders`. Links stay unresolved, since an update replaces their targets."""
    found = shutil.which(file_name, path=os.pathsep.join([*path_folders(), *map(str, settings.agent_folders)]))
    return Path(found) if found else None


def path_folders() -> list[str]:
    """Returns the folders of PATH, without relative ones, which would let the working directory choose the program."""
    return [folder for folder in os.environ.get("PATH", "").split(os.pathsep) if Path(folder).is_absolute()]
