"""Turns proposals into changes, holds them for a person, or refuses them with a reason."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import Any, Literal, assert_never

from dreamd.models.entailment import Entailment
from dreamd.skeptic.authority import overruled_by_agent, planted_by_agent
from dreamd.skeptic.grounding import Testimony, doubt_about_evidence, doubt_about_wording
from dreamd.skeptic.holds import Question, in_groups, question_of
from dreamd.skeptic.proposals import (
    Add,
    Demote,
    Expire,
    Fade,
    Infer,
    Merge,
    Name,
    Promote,
    Proposal,
    Reinforce,
    Relate,
    Remove,
    Revise,
    Rewrite,
    Supersede,
)
from dreamd.skeptic.removals import barred_by, bars, insights_on
from dreamd.skeptic.rewrites import damage
from dreamd.skeptic.support import doubt_about_particulars, doubt_about_support
from dreamd.store.memories import one_for_each_message
from dreamd.store.records import Change, Hold, Memory, Operation, Refusal, Source, attributed, is_news, removed_as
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
        inherited: Iterable[Memory] = (),
        asked: Collection[Question] = (),
    ) -> None:
        """`inherited` are memories of the scopes above and below, and `asked` what is or was in the inbox."""
        self.memories = {memory.id: memory for memory in memories}
        self.inherited = {memory.id: memory for memory in inherited}
        self._asked = set(asked)
        self._removed = bars(self.memories, self.inherited)
        self.changes: list[Change] = []
        self.holds: list[Hold] = []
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
        memory = self.memories.get(proposal.memory_id) or self.inherited[proposal.memory_id]
        match proposal:
            case Reinforce():
                return self._reinforce(memory, proposal)
            case Revise():
                return self._revise(memory, proposal)
            case Supersede(successor_id=successor_id):
                return self._supersede(memory, self.memories[successor_id], proposal)
            case Remove():
                return self._remove(memory, proposal)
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
                promotion = Change.of("promote", memory, reason, memory.sources[:1], tier="long-term")
                return self._pass(promotion, risk=planted_by_agent(memory, self.inherited.values()))
            case Demote(reason=reason):
                return self._change("demote", memory, reason, memory.sources[:1], tier="episodic", touched_at=self._now)
            case Fade(reason=reason):
                if memory.tier != "episodic":
                    return self.refuse("fade", memory.text, "only episodic memories fade", memory.sources[:1])
                return self._change("fade", memory, reason, memory.sources[:1], status="faded")
            case Expire(ended_at=ended_at):
                return self._change(
                    "expire", memory, "its date has gone", memory.sources[:1], status="expired", true_until=ended_at
                )
            case _:
                assert_never(proposal)

    @property
    def contested(self) -> set[str]:
        """The memories that would replace what a person set, on no word of theirs."""
        pairs = [(each.memory_id, each.successor_id) for each in self._asked if each.successor_id and not each.vouched]
        return {
            new for old, new in pairs if (each := self.memories.get(old)) and each.ruled_at and each.status == "current"
        }

    def hold_back(self, reason_for: Callable[[Sequence[Change]], str | None]) -> None:
        """Moves to the inbox each group of passed changes for which there is a reason."""
        for group in in_groups(self.changes):
            if reason := reason_for(group):
                self.holds.append(Hold(reason, tuple(group)))
                for change in reversed(group):
                    known = self.inherited if change.new.id in self.inherited else self.memories
                    del known[change.new.id]
                    known |= {change.old.id: change.old} if change.old else {}
        held = {id(change) for hold in self.holds for change in hold.changes}
        self.changes = [change for change in self.changes if id(change) not in held]
        # A hold that points at a memory which now waits itself could not be applied first.
        self.holds.sort(key=lambda hold: not any(change.old is None for change in hold.changes))

    def _add(self, memory: Memory, distilled: bool) -> bool:
        if self._is_barred(memory):
            return False
        if doubt := self._doubt(memory, memory.sources, distilled=distilled):
            return self.refuse("add", memory.text, doubt, memory.sources)
        memory = replace(memory, sources=one_for_each_message(memory.sources))
        reason = "it was asked to be remembered" if memory.explicit else "it may matter later"
        return self._pass(Change("add", None, memory, reason, memory.sources))

    def _is_barred(self, memory: Memory) -> bool:
        if removed := barred_by(memory, self._removed):
            # The diary must not repeat what a person wanted gone.
            cited = tuple(replace(source, quote="") for source in memory.sources)
            self.refuse("add", f"a repeat of memory {removed.id}", "a person had set that one aside", cited)
        return removed is not None

    def _remove(self, memory: Memory, proposal: Remove) -> bool:
        if doubt := doubt_about_evidence(proposal.evidence, self._testimony):
            return self.refuse("forget", memory.text, doubt, proposal.evidence)
        forgets = proposal.status == "forgotten"
        reasons = {memory: "it was asked to be forgotten" if forgets else "it was called wrong"}
        reasons |= dict.fromkeys(insights_on([memory], self.memories.values()), "what it rested on is gone")
        # From when it was said: whatever the person says after that is new.
        removed = removed_as(proposal.status, proposal.evidence[0].said_at)
        changes = [
            Change.of("forget" if forgets else "dispute", each, reason, proposal.evidence, **removed)
            for each, reason in reasons.items()
        ]
        if passed := self._pass(*changes, risk=proposal.doubt):
            self._removed += [change.new for change in changes]
        return passed

    def _reinforce(self, memory: Memory, proposal: Reinforce) -> bool:
        if doubt := doubt_about_evidence(proposal.evidence, self._testimony):
            return self.refuse("reinforce", memory.text, doubt, proposal.evidence)
        sources = one_for_each_message((*proposal.evidence, *memory.sources))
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
            corrective=memory.corrective or proposal.corrective,
            kind="rule" if proposal.corrective else memory.kind,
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

    def _supersede(self, memory: Memory, successor: Memory, proposal: Supersede) -> bool:
        evidence, risk = successor.sources[:1], proposal.doubt
        doubt = "what would replace it was said earlier" if successor.said_at < memory.said_at else None
        if proposal.by_model:
            doubt = doubt or _doubt_about_retiring(memory, successor)
            risk = self._risk_of_retiring(memory)
            if not content_terms(memory.statement) & content_terms(successor.statement):
                risk = "the two have no word in common, so the contradiction is doubtful"
        elif (
            memory.ruled_at and not is_news(successor.sources, memory.ruled_at) and successor.said_at > memory.ruled_at
        ):
            risk = "an agent's note or an undated message contradicts what a person set"
        risk = risk or overruled_by_agent(memory, successor)
        if doubt:
            return self.refuse("supersede", memory.text, doubt, evidence)
        reason = "a later statement says otherwise"
        change = Change.of("supersede", memory, reason, evidence, **memory.ended_by(successor))
        passed = self._pass(change, risk=risk)
        self._retired_by_model += passed and proposal.by_model
        return passed

    def _absorb(self, operation: Operation, memory: Memory, other: Memory, statement: str) -> bool:
        """A merge or a model's revision: the memory takes over the other's sources, and perhaps new words."""
        statement = statement or memory.statement
        text = attributed(statement, memory.speaker)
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
        doubt = _doubt_about_retiring(other, memory) or next(iter(reasons), None)
        if any(each.tier == "core" or each.kind == "rule" for each in (memory, other)) and statement not in (
            memory.statement,
            other.statement,
        ):
            doubt = "the model may not reword a rule or a core memory"
        if doubt:
            return self.refuse(operation, text, doubt, other.sources[:1])
        sources = one_for_each_message((*other.sources, *memory.sources))
        kept = Change.of(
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
        reason = "it is now part of another memory"
        absorbed = Change.of("merge", other, reason, (), status="superseded", superseded_by=memory.id)
        risk = self._risk_of_retiring(other) or (self._risk_of_retiring(memory) if text != memory.text else None)
        risk = risk or (overruled_by_agent(memory, other) if text != memory.text else None)
        passed = self._pass(kept, absorbed, risk=risk)
        self._retired_by_model += passed
        return passed

    def _infer(self, insight: Memory, repeats: str | None) -> bool:
        grounds = " ".join(self.memories[key].text for key in insight.related)
        doubt = doubt_about_support(insight.text, grounds, grounds, "", self._entails)
        if len({source.session for source in insight.sources}) < 2:
            doubt = "an insight needs two independent sources"
        elif repeats or insight.id in self.memories:
            doubt = f"it repeats memory {repeats or insight.id}"
        if doubt:
            return self.refuse("add", insight.text, doubt, insight.sources)
        insight = replace(insight, sources=one_for_each_message(insight.sources))
        reason = "the model inferred it from several memories"
        return not self._is_barred(insight) and self._pass(Change("add", None, insight, reason, insight.sources))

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

    def _risk_of_retiring(self, memory: Memory) -> str | None:
        if memory.ruled_at or memory.tier == "core":
            return "the model wants to change what a person set"
        if self._retired_by_model >= self._most_retired:
            return f"the model has already retired {self._most_retired} memories in this dream"
        return None

    def _doubt(self, memory: Memory, evidence: tuple[Source, ...], *, distilled: bool) -> str | None:
        return doubt_about_evidence(evidence, self._testimony) or doubt_about_wording(
            memory.statement, evidence, self._zone, explicit=memory.explicit, verbatim=not distilled
        )

    def _change(self, operation: Operation, old: Memory, reason: str, evidence: tuple[Source, ...], **new: Any) -> bool:
        return self._pass(Change.of(operation, old, reason, evidence, **new))

    def _pass(self, *changes: Change, risk: str | None = None) -> bool:
        questions = set(map(question_of, changes))
        if questions & self._asked:
            return False
        if risk:
            self._asked |= questions
            self.holds.append(Hold(risk, changes))
            return False
        for change in changes:
            (self.inherited if change.new.id in self.inherited else self.memories)[change.new.id] = change.new
        self.changes += changes
        return True

    def refuse(
        self, operation: Operation | Literal["reflect"], text: str, reason: str, evidence: tuple[Source, ...]
    ) -> bool:
        self.refusals.append(Refusal(operation, text, reason, evidence))
        return False


def _doubt_about_retiring(memory: Memory, successor: Memory) -> str | None:
    return None if memory.status == successor.status == "current" else "one of the two is no longer current"
