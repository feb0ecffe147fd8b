"""Turns a model's reply into a batch of edits. What fails the skeptic's checks on its words becomes a refusal."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dreamd.dream import skeptic
from dreamd.dream.edits import Draft
from dreamd.dream.material import Notebook, ShownLine, Turn, sessions_of
from dreamd.dream.prompt import Citation, Night, ProposedEdit
from dreamd.store.backlog import Batch
from dreamd.store.edits import Add, Again, Edit, Line, Merge, Replace, Retire
from dreamd.store.evidence import source_of
from dreamd.store.memories import new_memory_id, one_for_each_message
from dreamd.store.records import FIRM_WORTH, NOTED_WORTH, SURE_WORTH, Memory, Operation, Refusal, Source, attributed
from dreamd.store.runs import Reflection
from dreamd.text.analysis import Wording
from dreamd.text.clean import one_line
from dreamd.text.dates import dated_if_known
from dreamd.text.words import passages_of

_OPERATIONS: dict[str, Operation] = {
    "add": "add",
    "again": "reinforce",
    "replace": "supersede",
    "retire": "expire",
    "merge": "merge",
}
_OWN_LINES = ("sure", "ignored", "noted", "request")
_LONGEST_REFLECTION, _LONGEST_THEME, _MOST_THEMES = 800, 60, 5


class _RefusedError(Exception):
    pass


def batch_from(reply: Night, model: str, turns: Sequence[Turn], notebook: Notebook, draft: Draft) -> Batch:
    reading = _Reading(turns, notebook, draft)
    # A merge counts on what the other edits make of its lines.
    edits = [edit for each in sorted(reply.edits, key=lambda each: each.op == "merge") for edit in reading.edits(each)]
    themes, reflection = reading.themes(reply), reading.reflection(reply)
    covered = tuple(message_id for turn in turns for message_id in turn.covers)
    return Batch(model, covered, tuple(edits), tuple(reading.refusals), themes, reflection)


class _Reading:
    def __init__(self, turns: Sequence[Turn], notebook: Notebook, draft: Draft) -> None:
        self.refusals: list[Refusal] = []
        self._turns = {f"T{number}": turn for number, turn in enumerate(turns, 1)}
        self._notebook, self._draft = notebook, draft
        said = (text for turn in turns for text in (turn.reply_before, turn.text, turn.reply_after))
        speakers = {turn.message.speaker or "" for turn in turns}
        years = {str(turn.message.time.year) for turn in turns if turn.message.time}
        self._known = Wording(draft.scope, *speakers, *years, *said, *notebook.files.values())
        self._reworded: dict[str, str] = {}

    def edits(self, proposed: ProposedEdit) -> list[Edit]:
        entry = self._notebook.entries.get(_label("L", proposed.id))
        sources: tuple[Source, ...] = ()
        try:
            if proposed.op != "add" and not entry:
                raise _RefusedError("it names a line that it was not shown")
            if entry and proposed.op == "merge":
                return [self._merge(proposed, entry)]
            if entry and proposed.op == "retire" and proposed.file:
                return [self._give_way_to_a_file(proposed, entry)]
            sources = self._sources(proposed.sources)
            return list(self._cited_edits(proposed, None if proposed.op == "add" else entry, sources))
        except _RefusedError as refusal:
            # The diary must not repeat what a person wanted gone.
            old = "a line" if not entry or entry.state == "removed" else entry.memory.text
            self.refusals.append(Refusal(_OPERATIONS[proposed.op], proposed.text or old, str(refusal), sources))
            return []

    def themes(self, reply: Night) -> dict[str, tuple[str, ...]]:
        sessions = dict(enumerate(sessions_of(list(self._turns.values())), 1))
        return {
            theme.name: tuple(sessions[number] for number in sorted({*theme.conversations} & sessions.keys()))
            for theme in reply.themes[:_MOST_THEMES]
            if not skeptic.fault_of_text(theme.name, self._known, longest=_LONGEST_THEME)
        }

    def reflection(self, reply: Night) -> Reflection | None:
        zone = self._draft.settings.zone
        said = [source_of(each.message, one_line(passages_of(each.text)[0])) for each in self._turns.values()]
        day = max(source.said_at for source in said).astimezone(zone).date()
        evidence = one_for_each_message(each for each in said if each.said_at.astimezone(zone).date() == day)[:3]

        lines = "\n".join(each.memory.text for each in self._notebook.entries.values() if each.state != "removed")

        def checked(text: str) -> str:
            if fault := text and skeptic.fault_of_text(text, self._known, lines, _LONGEST_REFLECTION):
                self.refusals.append(Refusal("reflect", text, fault, evidence[:1]))
            return "" if fault else text

        text, handover = checked(reply.reflection), checked(reply.handover)
        return Reflection(day, text, evidence, handover) if text or handover else None

    def _cited_edits(
        self, proposed: ProposedEdit, entry: ShownLine | None, sources: tuple[Source, ...]
    ) -> Iterator[Edit]:
        clash = self._clash(proposed)
        if entry is None or entry.state in ("waiting", "ended", "removed"):
            # Whether such a line may come back is for deep to say.
            if proposed.op != "retire" and not (entry and proposed.op == "again" and entry.state == "waiting"):
                line = self._line(proposed, sources, entry.memory if entry else None)
                yield Add(line, by_model=True, verdict=None, hold_reason=clash or self._revival(proposed, entry))
            return
        memory, seen = entry.memory, (entry.memory.text,)
        if proposed.op == "retire":
            reason = "it was asked to be forgotten" if proposed.forget else "it was taken back, or is over"
            retire = Retire(memory.id, "forgotten" if proposed.forget else "expired", reason, sources)
            yield replace(retire, by_model=True, verdict=None, seen=seen)
        elif proposed.op == "replace" or (proposed.everywhere and memory.scope != self._draft.person):
            line = self._line(proposed, sources, memory)
            before = [each.reply_before for each in self._turns_cited(sources)]
            _require_no(skeptic.fault_of_replacing(memory.text, line.text, [*_quotes(sources), *before]))
            # What the new line keeps of the old rests on the old quotes, and keeps its rank.
            kept = [
                each
                for each in memory.sources
                if proposed.op == "again" or skeptic.bears_out_what_stays(each.quote, memory.text, line.text)
            ]
            line = replace(line, sources=one_for_each_message((*kept, *sources)))
            line = replace(line, explicit=memory.explicit and entry.state == "request")
            yield Replace(memory.id, line, by_model=True, verdict=None, seen=seen, hold_reason=clash)
        else:
            yield self._again(proposed, entry, sources)

    def _revival(self, proposed: ProposedEdit, entry: ShownLine | None) -> str | None:
        """Returns a reason to ask the person if the model itself calls this a line that they have ruled out."""
        if not entry or proposed.op != "again":
            return None
        act = "took out" if entry.state == "removed" else self._draft.was_corrected(entry.memory) and "corrected"
        return f"it repeats memory {entry.memory.id}, which you {act}" if act else None

    def _again(self, proposed: ProposedEdit, entry: ShownLine, sources: tuple[Source, ...]) -> Again:
        """Builds the edit for a line that came up again. A fault in the new words costs only those words."""
        memory, text = entry.memory, ""
        if proposed.text and entry.state != "inherited":
            try:
                text = self._text(proposed.text, sources, memory, memory.speaker)
                _require_no(skeptic.fault_of_rewording(memory.text, text, _quotes(sources)))
                self._reworded[memory.id] = text
            except _RefusedError as refusal:
                self.refusals.append(Refusal("revise", proposed.text, str(refusal), sources))
                text = ""
        text = "" if text == memory.text else text
        worth = _worth(proposed, (*sources, *memory.sources))
        again = Again(memory.id, sources, worth, text, kind=proposed.kind)
        changes_the_prompt = text or (worth > NOTED_WORTH and entry.state == "noted")
        return replace(again, by_model=True, verdict=None if changes_the_prompt else "stands", seen=(memory.text,))

    def _merge(self, proposed: ProposedEdit, entry: ShownLine) -> Merge:
        into = self._notebook.entries.get(_label("L", proposed.into))
        if not into or into is entry or entry.state not in _OWN_LINES or into.state not in (*_OWN_LINES, "inherited"):
            raise _RefusedError("it needs two current lines that it was shown")
        text = self._reworded.get(into.memory.id, into.memory.text)
        return Merge(entry.memory.id, into.memory.id, by_model=True, verdict=None, seen=(entry.memory.text, text))

    def _give_way_to_a_file(self, proposed: ProposedEdit, entry: ShownLine) -> Retire:
        name, words = self._in_a_file(proposed.file)
        if not name or entry.state not in _OWN_LINES:
            raise _RefusedError("it needs a line of this project, and words that stand in one of its files")
        reason = f"{name} says otherwise" if proposed.clash else f"{name} already says it"
        retire = Retire(entry.memory.id, "expired", reason, (), hold_reason=self._clash(proposed))
        return replace(
            retire, by_model=True, verdict="stands" if proposed.clash else None, seen=(entry.memory.text, words)
        )

    def _clash(self, proposed: ProposedEdit) -> str | None:
        name, words = self._in_a_file(proposed.file)
        if name and not proposed.clash and proposed.op == "add":
            raise _RefusedError(f"{name} already says it")
        return f"{name} says otherwise: “{words}”" if name and proposed.clash else None

    def _in_a_file(self, quote: str) -> tuple[str, str]:
        found = ((name, skeptic.find_quote(quote, text)) for name, text in self._notebook.files.items())
        return next(((name, words) for name, words in found if words), ("", ""))

    def _line(self, proposed: ProposedEdit, sources: tuple[Source, ...], old: Memory | None) -> Line:
        draft, speaker = self._draft, self._turns_cited(sources[:1])[0].message.speaker
        text = self._text(
            proposed.text or (old.statement if old and proposed.op == "again" else ""), sources, old, speaker
        )
        memory_id = new_memory_id(draft.scope, sources[0].message_id, text)
        while memory_id in draft.memories or memory_id in draft.inherited:
            memory_id = new_memory_id(draft.scope, sources[0].message_id, memory_id)
        worth = max(_worth(proposed, sources), SURE_WORTH if old else 0)
        kind = proposed.kind or (old.kind if old else "fact")
        # An agent's note speaks for no other project.
        everywhere = proposed.everywhere and any(source.origin == "person" for source in sources)
        return Line(memory_id, text, speaker, kind, worth, sources, everywhere=everywhere)

    def _text(self, written: str, sources: tuple[Source, ...], old: Memory | None, speaker: str | None) -> str:
        statement = written.removeprefix(f"{speaker}: ")
        _require_no(skeptic.fault_of_text(statement, self._known, old.text if old else ""))
        return attributed(dated_if_known(statement, sources[0].time, self._draft.settings.zone), speaker)

    def _sources(self, citations: Sequence[Citation]) -> tuple[Source, ...]:
        """Returns the citations that hold, and refuses the edit if none does."""
        found, fault = [], "its quote is not in a person's own turn of this batch"
        for citation in citations:
            named = self._turns.get(_label("T", citation.turn))
            holders = [each for each in self._turns.values() if skeptic.find_quote(citation.quote, each.text)]
            # Models miscount, so words that stand in just one turn decide for it.
            turn = (
                named if named and any(each is named for each in holders) else holders[0] if len(holders) == 1 else None
            )
            quote = turn and skeptic.find_quote(citation.quote, turn.message.text)
            if turn and quote and skeptic.is_pasted(quote, turn.message.text):
                fault = "its quote is pasted text, not the speaker's own"
            elif turn and quote:
                found.append(source_of(turn.message, quote))
        if not found:
            raise _RefusedError(fault)
        return one_for_each_message(found)

    def _turns_cited(self, sources: Sequence[Source]) -> list[Turn]:
        ids = {source.message_id for source in sources}
        return [turn for turn in self._turns.values() if turn.message.id in ids]


def _worth(proposed: ProposedEdit, sources: Sequence[Source]) -> float:
    if proposed.weight == "firm":
        return FIRM_WORTH
    return SURE_WORTH if proposed.weight == "likely" or len({source.session for source in sources}) > 1 else NOTED_WORTH


def _label(letter: str, given: str) -> str:
    return letter + given.strip().upper().removeprefix(letter)


def _quotes(sources: Sequence[Source]) -> list[str]:
    return [source.quote for source in sources]


def _require_no(fault: str | None) -> None:
    if fault:
        raise _RefusedError(fault)
