"""Shows the list of memories, a memory's own page, a quote's conversation and what agents see."""

from fastapi import APIRouter, Response

from dreamd.api.browse.memories import FILTER_CHOICES, gauges, memory_list, prompt_view
from dreamd.api.browse.quotes import agent_turns_before, conversation, memory_quotes
from dreamd.text.clean import clean, one_line
from dreamd.web.site.visit import PAGE_SIZE, Choice, PageNumber, Reader
from dreamd.web.v1 import Id

router = APIRouter()
_MOST_ROWS = 50


@router.get("/memories")
def listing(
    visit: Reader,
    q: Choice = "",
    only: Choice = "",
    tier: Choice = "any",
    status: Choice = "current",
    kind: Choice = "any",
    page: PageNumber = 1,
) -> Response:
    q, only, chosen = one_line(clean(q)), clean(only), {"tier": tier, "status": status, "kind": kind}
    found = memory_list(visit.memory, q, only, chosen, offset=(page - 1) * PAGE_SIZE, limit=PAGE_SIZE)
    return visit.paged(
        "memories", page, found.total, found=found, query=chosen | {"q": q, "only": only}, choices=FILTER_CHOICES
    )


@router.get("/memories/{memory_id}")
def one_memory(visit: Reader, memory_id: str) -> Response:
    memory = visit.memory.why(memory_id)
    quotes = memory_quotes(visit.memory, memory.id)[:_MOST_ROWS]
    return visit.page(
        "memory",
        memory=memory,
        quotes=quotes,
        asked=agent_turns_before(visit.memory, quotes),
        history=memory.history[::-1][:_MOST_ROWS],
        related=sorted(memory.linked, key=lambda other: other.id in memory.related)[:_MOST_ROWS],
        gauges=gauges(memory.scores),
    )


@router.get("/conversations/{message_id}")
def whole_conversation(visit: Reader, message_id: Id, page: PageNumber | None = None) -> Response:
    talk = conversation(visit.memory, message_id, page, PAGE_SIZE)
    return visit.paged("conversation", talk.page, talk.total, talk=talk, message_id=message_id)


@router.get("/prompt")
def what_agents_see(visit: Reader, page: PageNumber = 1) -> Response:
    view = prompt_view(visit.memory, offset=(page - 1) * PAGE_SIZE, limit=PAGE_SIZE)
    return visit.paged("prompt", page, view.total_left_out, view=view)
