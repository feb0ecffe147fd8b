"""A chat model whose replies a test decides, reached over HTTP."""

import json
from dataclasses import dataclass

from harness import completion


@dataclass
class Shown:
    """What REM's prompt holds."""

    rows: list

    @property
    def turns(self):
        return {row[0]: row[2] for row in self.rows if row[0].startswith("T")}

    @property
    def states(self):
        return {row[-1]: row[1] for row in self.rows if row[0].startswith("L")}

    def line(self, part):
        (found,) = [row[0] for row in self.rows if row[0].startswith("L") and part in row[-1]]
        return found

    def cite(self, quote):
        return [{"turn": key, "quote": quote} for key, text in self.turns.items() if quote in text]


def edit(op, line=None, quote=None, **fields):
    """An edit on the line that holds the words `line`, which cites every turn that holds `quote`."""

    def made(shown):
        named = {"id": shown.line(line)} if line else {}
        into = {"into": shown.line(fields["into"])} if "into" in fields else {}
        return {"op": op, "sources": shown.cite(quote) if quote else []} | named | fields | into

    return made


def add(text, quote=None, **fields):
    return edit("add", None, quote or text, **{"text": text, "kind": "fact", "weight": "likely"} | fields)


def every_turn(rows):
    shown = Shown(rows)
    stated = [text for text in shown.turns.values() if not text.startswith("Remember")]
    return {"edits": [add(text)(shown) for text in dict.fromkeys(stated)]}


def verdicts(verdict, reason=""):
    return lambda items: {"verdicts": [{"n": item["n"], "verdict": verdict, "reason": reason} for item in items]}


def title(request):
    return request["response_format"]["json_schema"]["schema"]["title"]


class Model:
    """Answers each prompt by its reply type, with a function of the lines that it was shown."""

    def __init__(self, dreamd, endpoint):
        self.dreamd, self.endpoint = dreamd, endpoint
        self.answers = {"Night": every_turn, "Verdicts": verdicts("stands")}
        endpoint.chat = self.answer
        self.configure()

    def configure(self, more="", tables="", top=""):
        address = f"http://127.0.0.1:{self.endpoint.server_port}/v1"
        self.dreamd.configure(f'{top}\n[chat]\nbase_url = "{address}"\nmodel = "small"\n{more}\n{tables}')

    def proposes(self, *edits, **rest):
        self.answers["Night"] = lambda rows: {"edits": [each(Shown(rows)) for each in edits]} | rest

    def answer(self, request):
        reply = self.answers[title(request)](rows_of(request))
        return reply if isinstance(reply, tuple) else completion(reply if isinstance(reply, str) else json.dumps(reply))

    def requests(self, kind="Night"):
        return [request for request in self.endpoint.chats if title(request) == kind]

    @property
    def shown(self):
        return Shown(rows_of(self.requests()[-1]))


def rows_of(request):
    return [json.loads(line) for line in request["messages"][1]["content"].split("\n")]
