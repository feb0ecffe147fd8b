"""Turns proposals into changes, or refuses them with a reason."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import Any, assert_never

from dreamd.skeptic.grounding import Testimony, doubt_about_evidence, doubt_about_wording
from dreamd.skeptic.proposals import Add, Fade, Promote, Proposal, Reinforce, Relate, Revise, Supersede
from dreamd.store.memories import newest_first
from dreamd.store.records import Change, Memory, Operation, Refusal, Source
from dreamd.text.compare import content_terms


class Review:
    """Holds a scope's memories as they would be after the changes passed so far. It writes nothing."""

    def __init__(self, memories: Iterable[Memory], testimony: Mapping[int, Testimony], now: datetime, zone: tzinfo):
        self.memories = {memory.id: memory for memory in memories}
        self.changes: list[Change] = []
        self.refusals: list[Refusal] = []
        self._testimony, self._now, self._zone = testimony, now, zone

    def consider(self, proposal: Proposal) -> bool:
        if isinstance(proposal, Add):
            return self._add(proposal.memory)
        memory = self.memories[proposal.memory_id]
        match proposal:
            case Reinforce():
                return self._reinforce(memory, proposal)
            case Revise():
                return self._revise(memory, proposal)
            case Supersede(successor_id=successor_id):
                return self._supersede(memory, self.memories[successor_id])
            case Relate(other_id=other_id):
                reason = "they are about the same thing"
                return self._change("relate", memory, reason, (), related=(*memory.related, other_id))
            case Promote(reason=reason):
                return self._change("promote", memory, reason, memory.sources[:1], tier="long-term")
            case Fade(reason=reason):
                if memory.tier != "episodic":
                    return self._refuse("fade", memory.text, "only episodic memories fade", memory.sources[:1])
                return self._change("fade", memory, reason, memory.sources[:1], status="faded")
            case _:
                assert_never(proposal)

    def _add(self, memory: Memory) -> bool:
        if doubt := self._doubt(memory, memory.sources):
            return self._refuse("add", memory.text, doubt, memory.sources)
        memory = replace(memory, sources=_one_for_each_message(memory.sources))
        self.memories[memory.id] = memory
        reason = "it was asked to be remembered" if memory.explicit else "it may matter later"
        self.changes.append(Change("add", None, memory, reason, memory.sources))
        return True

    def _reinforce(self, memory: Memory, proposal: Reinforce) -> bool:
        if doubt := doubt_about_evidence(proposal.evidence, self._testimony):
            return self._refuse("reinforce", memory.text, doubt, proposal.evidence)
        sources = _one_for_each_message((*proposal.evidence, *memory.sources))
        if len(sources) == len(memory.sources):
            return False
        return self._change(
            "reinforce",
            memory,
            "it was said again",
            tuple(source for source in sources if source not in memory.sources),
            sources=sources,
            said_at=sources[0].said_at,
            touched_at=self._now,
            worth=max(memory.worth, proposal.worth),
            explicit=memory.explicit or proposal.explicit,
            status="current" if memory.status == "faded" else memory.status,
        )

    def _revise(self, memory: Memory, proposal: Revise) -> bool:
        revised = replace(memory, text=proposal.text)
        doubt = self._doubt(revised, proposal.evidence)
        if not content_terms(memory.statement) <= content_terms(revised.statement):
            doubt = "it drops something that the memory says"
        if doubt:
            return self._refuse("revise", proposal.text, doubt, proposal.evidence)
        return self._change("revise", memory, "it was said more fully", proposal.evidence, text=proposal.text)

    def _supersede(self, memory: Memory, successor: Memory) -> bool:
        evidence = successor.sources[:1]
        if successor.said_at < memory.said_at:
            return self._refuse("supersede", memory.text, "what would replace it was said earlier", evidence)
        reason = "a later statement says otherwise"
        return self._change("supersede", memory, reason, evidence, status="superseded", superseded_by=successor.id)

    def _doubt(self, memory: Memory, evidence: tuple[Source, ...]) -> str | None:
        return doubt_about_evidence(evidence, self._testimony) or doubt_about_wording(
            memory.statement, evidence, self._zone, explicit=memory.explicit
        )

    def _change(self, operation: Operation, old: Memory, reason: str, evidence: tuple[Source, ...], **new: Any) -> bool:
        self.memories[old.id] = replace(old, version=old.version + 1, **new)
        self.changes.append(Change(operation, old, self.memories[old.id], reason, evidence))
        return True

    def _refuse(self, operation: Operation, text: str, reason: str, evidence: tuple[Source, ...]) -> bool:
        self.refusals.append(Refusal(operation, text, reason, evidence))
        return False


def _one_for_each_message(sources: Iterable[Source]) -> tuple[Source, ...]:
    """Of two quotes from one message the later in the list stays."""
    return newest_first({source.message_id: source for source in sources}.values())
