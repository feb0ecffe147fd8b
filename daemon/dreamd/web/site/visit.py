"""Admits a signed-in person's request, and renders a page in the frame that all share."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from difflib import SequenceMatcher
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import Depends, Form, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.exceptions import HTTPException

from dreamd.api import Client, NotFoundError, browse, records
from dreamd.scopes import DEFAULT_SCOPE
from dreamd.service.loop import Service
from dreamd.text.clean import counted
from dreamd.web.access import OWNER, Signer, client_for, is_same_secret, owner_secret

_TOKEN = re.compile(r"(?:[^\W\u3040-\u9fff]+(?:[-.:'’][^\W\u3040-\u9fff]+)*|\S)\s*")
# Below this, the words that two texts share are chance, and marking them would only hinder reading.
_ALIKE = 0.4
Piece = tuple[Literal["same", "gone", "new"], str]


def word_diff(old: str, new: str) -> list[Piece]:
    """Marks the words that went and those that came. The spaces after a marked run stay unmarked."""
    before, after = _TOKEN.findall(old), _TOKEN.findall(new)
    matcher = SequenceMatcher(None, [each.strip() for each in before], [each.strip() for each in after], autojunk=False)
    if matcher.ratio() < _ALIKE:
        return [("gone", old), ("same", " "), ("new", new)]
    pieces: list[Piece] = []
    for operation, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        was, now = "".join(before[old_start:old_end]), "".join(after[new_start:new_end])
        if operation == "equal":
            pieces.append(("same", max(was, now, key=len)))
        else:
            gap = " " if (now or was).endswith(" ") else ""
            pieces += [("gone", was.rstrip()), ("new", now.rstrip()), ("same", gap)]
    return [piece for piece in pieces if piece[1]]


def sentence(text: str) -> str:
    """Adds a full stop, and a capital unless the text opens with a scope or a path."""
    opening = text if re.match(r"\S*[/:]", text) else text[:1].upper() + text[1:]
    return opening + ("" if text.endswith((".", "?", "!")) or not text else ".")


def split_at_backticks(text: str) -> list[str]:
    """Returns the parts, of which every second stood between backticks."""
    return re.split(r"`([^`]+)`", text)


PAGE_SIZE = 40
_HEADINGS = {
    "correct": "Corrected. No dream will rewrite it.",
    "remember": "Kept.",
    "dispute": "Disputed. It has left the prompt, and returns only if you say it again.",
    "forget": "Forgotten. It has left the prompt and recall.",
    "apply": "Applied.",
    "reject": "Rejected. It will not be proposed again.",
}
_TEMPLATES = Environment(
    loader=PackageLoader("dreamd.web.site"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    "counted": counted,
    "sentence": sentence,
    "split_at_backticks": split_at_backticks,
}
_TEMPLATES.globals |= {"word_diff": word_diff}

PageNumber = Annotated[int, Query(ge=1, le=10**9)]
Choice = Annotated[str, Query(max_length=200)]


@dataclass(frozen=True)
class Visit:
    request: Request
    service: Service
    memory: Client
    form_token: str

    def link(self, path: str, **query: object) -> str:
        """Returns an address that stays in the scope."""
        query = {"scope": None if self.memory.scope == DEFAULT_SCOPE else self.memory.scope} | query
        return f"{path}?{urlencode({name: value for name, value in query.items() if value})}".removesuffix("?")

    def redirect(self, path: str, **query: object) -> Response:
        return RedirectResponse(self.link(path, **query), 303)

    def redirect_after(self, act: records.Act, path: str) -> Response:
        return self.redirect(path, done=act.id, unwritten=int(bool(act.unwritten)))

    def day(self, time: datetime | None) -> str:
        return f"{time.astimezone(self.memory.settings.zone):%Y-%m-%d}" if time else "undated"

    def minute(self, time: datetime | None) -> str:
        return f"{time.astimezone(self.memory.settings.zone):%Y-%m-%d %H:%M}" if time else "undated"

    def page(self, name: str, http_status: int = 200, /, **values: Any) -> Response:
        notice = _notice_for(self.memory, self.request.query_params)
        return bare_page(name, http_status, visit=self, notice=notice, **vars(browse.overview(self.memory)), **values)


def bare_page(name: str, http_status: int, /, **values: Any) -> Response:
    return HTMLResponse(_TEMPLATES.get_template(f"{name}.html").render(values), http_status)


def _visit(request: Request, scope: str | None = None) -> Visit:
    service: Service = request.app.state.service
    signer = Signer(owner_secret(service.settings, service.home))
    if not signer.accepts("session", cookie := request.cookies.get(signer.cookie_name, "")):
        raise HTTPException(401)
    return Visit(request, service, client_for(service, OWNER, scope), signer.sign(f"form {cookie}"))


Reader = Annotated[Visit, Depends(_visit)]


def _submission(visit: Reader, form_token: Annotated[str, Form()] = "") -> Visit:
    if not is_same_secret(form_token, visit.form_token):
        raise HTTPException(403, "this form is not from your present session; load the page again")
    return visit


Writer = Annotated[Visit, Depends(_submission)]


@dataclass(frozen=True)
class Notice:
    heading: str
    lines: list[str] = field(default_factory=list)
    undo: int | None = None
    bad: bool = False


def _notice_for(memory: Client, query: Mapping[str, str]) -> Notice | None:
    """Tells of the act or job that led here. The address names only a number, so no link can put words there."""
    try:
        if done := _number(query.get("done", "")):
            return _act_notice(memory, done, unwritten="unwritten" in query)
        if job := _number(query.get("job", "")):
            return _job_notice(memory, job)
    except NotFoundError:
        pass
    return None


def _act_notice(memory: Client, run_id: int, *, unwritten: bool) -> Notice:
    run, changed = browse.run_size(memory, run_id)
    lines = [f"Left as it is: {conflict}." for conflict in run.read.get("conflicts", ())]
    lines += ["A file could not be written. The full check under Health says why."] if unwritten else []
    return Notice(_HEADINGS.get(run.kind, run.reason), lines, run.id if changed and run.kind != "reject" else None)


def _job_notice(memory: Client, job_id: int) -> Notice | None:
    job = memory.job(job_id)
    lines = [f"{run.scope}: {run.reason}" for run in job.runs if run.outcome in ("dreamed", "partial")]
    if job.problem:
        return Notice("The dream did not finish.", [job.problem, *lines], bad=True)
    return Notice("Consolidated." if lines else "There was nothing to change.", lines) if job.state == "done" else None


def _number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 16 else 0
