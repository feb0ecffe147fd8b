"""Turns proposals into changes, or refuses them with a reason."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import Any, Literal, assert_never

from dreamd.models.entailment import Entailment
from dreamd.skeptic.grounding import Testimony, doubt_about_evidence, doubt_about_wording
from dreamd.skeptic.proposals import (
    Add,
    Fade,
    Infer,
    Merge,
    Name,
    Promote,
    Proposal,
    Reinforce,
    Relate,
    Revise,
    Rewrite,
    Supersede,
)
from dreamd.skeptic.rewrites import damage
from dreamd.skeptic.support import doubt_about_particulars, doubt_about_support
from dreamd.store.memories import newest_first
from dreamd.store.records import Change, Memory, Operation, Refusal, Source
from dreamd.text.compare import content_terms


class Review:
    """Holds a scope's memories as they would be after the changes passed so far. It writes nothing."""

    def __init__(
        self,
        memories: Iterable[Memory],
        testimony: Mapping[int, Testimony],
        now: datetime,
        zone: tzinfo,
        entails: Entailment | None = None,
    ) -> None:
        self.memories = {memory.id: memory for memory in memories}
        self.changes: list[Change] = []
        self.refusals: list[Refusal] = []
        self._testimony, self._now, self._zone = testimony, now, zone
        self._entails = entails
        self._retired_by_model = 0
        self._most_retired = max(5, sum(memory.status == "current" for memory in self.memories.values()) // 4)

    def consider(self, proposal: Proposal) -> bool:
        if isinstance(proposal, Add):
            return self._add(proposal.memory, proposal.distilled)
        if isinstance(proposal, Infer):
            return self._infer(proposal.memory, proposal.repeats)
        memory = self.memories[proposal.memory_id]
        match proposal:
            case Reinforce():
                return self._reinforce(memory, proposal)
            case Revise():
                return self._revise(memory, proposal)
            case Supersede(successor_id=successor_id):
                return self._supersede(memory, self.memories[successor_id], by_model=proposal.by_model)
            case Merge(other_id=other_id, text=text):
                return self._absorb("merge", memory, self.memories[other_id], text)
            case Rewrite(evidence_id=evidence_id, text=text):
                return self._absorb("revise", memory, self.memories[evidence_id], text)
            case Name(entities=entities):
                named = {name for name in entities if len(name) > 1 and name in memory.text and memory.text != name}
                if named <= set(memory.entities):
                    return False
                return self._change(
                    "relate", memory, "it names them", (), entities=tuple(sorted({*memory.entities, *named}))
                )
            case Relate(other_id=other_id):
                reason = "they are about the same thing"
                return self._change("relate", memory, reason, (), related=(*memory.related, other_id))
            case Promote(reason=reason):
                return self._change("promote", memory, reason, memory.sources[:1], tier="long-term")
            case Fade(reason=reason):
                if memory.tier != "episodic":
                    return self.refuse("fade", memory.text, "only episodic memories fade", memory.sources[:1])
                return self._change("fade", memory, reason, memory.sources[:1], status="faded")
            case _:
                assert_never(proposal)

    def _add(self, memory: Memory, distilled: bool) -> bool:
        if doubt := self._doubt(memory, memory.sources, distilled=distilled):
            return self.refuse("add", memory.text, doubt, memory.sources)
        memory = replace(memory, sources=_one_for_each_message(memory.sources))
        self.memories[memory.id] = memory
        reason = "it was asked to be remembered" if memory.explicit else "it may matter later"
        self.changes.append(Change("add", None, memory, reason, memory.sources))
        return True

    def _reinforce(self, memory: Memory, proposal: Reinforce) -> bool:
        if doubt := doubt_about_evidence(proposal.evidence, self._testimony):
            return self.refuse("reinforce", memory.text, doubt, proposal.evidence)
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
        doubt = self._doubt(revised, proposal.evidence, distilled=proposal.distilled)
        if not content_terms(memory.statement) <= content_terms(revised.statement):
            doubt = "it drops something that the memory says"
        if doubt:
            return self.refuse("revise", proposal.text, doubt, proposal.evidence)
        return self._change("revise", memory, "it was said more fully", proposal.evidence, text=proposal.text)

    def _supersede(self, memory: Memory, successor: Memory, *, by_model: bool) -> bool:
        evidence = successor.sources[:1]
        doubt = "what would replace it was said earlier" if successor.said_at < memory.said_at else None
        if by_model:
            doubt = doubt or self._doubt_about_retiring(memory, successor)
            if not content_terms(memory.statement) & content_terms(successor.statement):
                doubt = "what would replace it is about something else"
        if doubt:
            return self.refuse("supersede", memory.text, doubt, evidence)
        self._retired_by_model += by_model
        reason = "a later statement says otherwise"
        return self._change("supersede", memory, reason, evidence, status="superseded", superseded_by=successor.id)

    def _absorb(self, operation: Operation, memory: Memory, other: Memory, statement: str) -> bool:
        """A merge or a model's revision: the memory takes over the other's sources, and perhaps new words."""
        statement = statement or memory.statement
        text = f"{memory.speaker}: {statement}" if memory.speaker else statement
        if operation == "merge":
            # Each must survive by itself. Only for what it adds may the other vouch.
            reasons = [
                reason
                for one, rest in ((memory, other), (other, memory))
                for reason in damage(one.statement, statement, [rest.statement], self._entails, replacing=False)
            ]
        else:
            reasons = damage(memory.statement, statement, [other.statement], self._entails)
            reasons += damage(other.statement, statement, [memory.statement], self._entails, replacing=False)
        doubt = self._doubt_about_retiring(other, memory) or next(iter(reasons), None)
        if any(each.tier == "core" or each.kind == "rule" for each in (memory, other)) and statement not in (
            memory.statement,
            other.statement,
        ):
            doubt = "the model may not reword a rule or a core memory"
        if doubt:
            return self.refuse(operation, text, doubt, other.sources[:1])
        self._retired_by_model += 1
        sources = _one_for_each_message((*other.sources, *memory.sources))
        self._change(
            operation,
            memory,
            "another memory said the same" if operation == "merge" else "a later statement amends it",
            other.sources,
            text=text,
            sources=sources,
            said_at=sources[0].said_at,
            touched_at=self._now,
            worth=max(memory.worth, other.worth),
            explicit=memory.explicit or other.explicit,
        )
        return self._change(
            "merge", other, "it is now part of another memory", (), status="superseded", superseded_by=memory.id
        )

    def _infer(self, insight: Memory, repeats: str | None) -> bool:
        grounds = " ".join(self.memories[key].text for key in insight.related)
        doubt = doubt_about_support(insight.text, grounds, grounds, "", self._entails)
        if len({source.session for source in insight.sources}) < 2:
            doubt = "an insight needs two independent sources"
        elif repeats or insight.id in self.memories:
            doubt = f"it repeats memory {repeats or insight.id}"
        if doubt:
            return self.refuse("add", insight.text, doubt, insight.sources)
        self.memories[insight.id] = insight = replace(insight, sources=_one_for_each_message(insight.sources))
        self.changes.append(
            Change("add", None, insight, "the model inferred it from several memories", insight.sources)
        )
        return True

    def bears_out(self, sentence: str, quote: str, said: Sequence[Source], *, translated: bool) -> Source | None:
        """The source for a sentence of a reflection, or None after refusing it."""
        source = next((source for source in said if quote and quote in source.quote), None)
        day = "\n".join(f"{each.speaker} {each.quote}" for each in said)
        if source is None:
            doubt: str | None = "its quote is not in that day's messages"
        elif translated:
            doubt = doubt_about_particulars(sentence, day)
        else:
            doubt = doubt_about_support(sentence, quote, source.quote, day, self._entails, summary=True)
        if doubt:
            self.refuse("reflect", sentence, doubt, (source,) if source else ())
        return replace(source, quote=quote) if source and not doubt else None

    def _doubt_about_retiring(self, memory: Memory, successor: Memory) -> str | None:
        if memory.status != "current" or successor.status != "current":
            return "one of the two is no longer current"
        if memory.tier == "core":
            return "the model may not retire a core memory"
        if self._retired_by_model >= self._most_retired:
            return f"the model has already retired {self._most_retired} memories in this dream"
        return None

    def _doubt(self, memory: Memory, evidence: tuple[Source, ...], *, distilled: bool) -> str | None:
        return doubt_about_evidence(evidence, self._testimony) or doubt_about_wording(
            memory.statement, evidence, self._zone, explicit=memory.explicit, verbatim=not distilled
        )

    def _change(self, operation: Operation, old: Memory, reason: str, evidence: tuple[Source, ...], **new: Any) -> bool:
        self.memories[old.id] = replace(old, version=old.version + 1, **new)
        self.changes.append(Change(operation, old, self.memories[old.id], reason, evidence))
        return True

    def refuse(
        self, operation: Operation | Literal["reflect"], text: str, reason: str, evidence: tuple[Source, ...]
    ) -> bool:
        self.refusals.append(Refusal(operation, text, reason, evidence))
        return False


def _one_for_each_message(sources: Iterable[Source]) -> tuple[Source, ...]:
    """Of two quotes from one message the later in the list stays."""
    return newest_first({source.message_id: source for source in sources}.values())
