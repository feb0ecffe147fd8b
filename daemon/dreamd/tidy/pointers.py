"""Gives each topic file one line in the index."""

import re
from collections import defaultdict

from dreamd.tidy.draft import Draft, Edit, Splice, insertion
from dreamd.tidy.folder import INDEX
from dreamd.tidy.links import link_to, target_of
from dreamd.tidy.notes.dates import is_relative
from dreamd.tidy.notes.lines import LINK, SIGNPOST, is_title, plain
from dreamd.tidy.notes.parsing import Block, Note
from dreamd.tidy.notes.redundancy import absorbs

_LONGEST_HINT = 200


def drop_repeated_pointers(draft: Draft) -> None:
    kept: dict[str, list[re.Match[str]]] = defaultdict(list)
    index = draft.note_for(INDEX)
    pointers = [(block, pointer) for block in index.blocks if (pointer := block.pointer)]
    for block, pointer in sorted(pointers, key=lambda pair: -len(pair[1]["hint"] or "")):
        if not (name := target_of(pointer, index)):
            continue
        earlier = kept[name + pointer["target"].partition("#")[2]]
        if not (block.leads or block.attached or block.parent) and any(_covers(each, pointer) for each in earlier[:5]):
            edit = Edit("merge", INDEX, block.text, "", f"another line points to {name}")
            draft.make(edit, Splice(index, block.line_start, block.line_end))
        else:
            earlier.append(pointer)


def add_pointers(draft: Draft) -> None:
    if not (index := draft.notes.get(INDEX)):
        return
    listed = _listed(draft)
    pointers = [block for block in index.blocks if block.pointer and not block.parent]
    # Beside the last pointer to a note of the same type.
    beside = {_type_of_target(draft, block): block for block in pointers if not block.leads and not block.attached}
    headings = _empty_sections(index)
    opened = set()
    # A description may still say what this pass took out of the note.
    stale = {edit.file for edit in draft.edits if edit.operation == "supersede"}
    usual = max(beside.values(), key=lambda block: block.start, default=None)
    end = _end_of_own_text(index)
    for name, note in draft.notes.items():
        if name in listed or re.match(r"\d{4}-\d\d-\d\d", note.stem) or not _has_content(note):
            continue
        line, kind = _pointer(note, index, stale=name in stale), note.field("type")
        if kind not in beside and kind in headings:
            place, apart = headings[kind], True
        elif last := beside.get(kind) or usual:
            place, apart = last.line_end, False
        else:
            place, apart = end, True
        marker = next((block.marker for block in pointers[:1] if block.marker.strip() in ("*", "+")), "- ")
        splice = insertion(index, place, marker + line, apart=apart)
        if place in opened:
            splice = splice._replace(text=splice.text.lstrip("\r\n"))
        if draft.make(Edit("point", INDEX, "", line, f"the index did not lead to {name}"), splice):
            opened.add(place)


def _covers(keeper: re.Match[str], other: re.Match[str]) -> bool:
    named = keeper["label"] == other["label"] or is_title(other["label"])
    return named and (not other["hint"] or absorbs(plain(keeper["hint"] or ""), plain(other["hint"])))


def _listed(draft: Draft) -> set[str]:
    """What the index names in any way, and what the lists of pointers that it leads to do."""
    index = draft.notes[INDEX]
    named = {target_of(link, index) for link in LINK.finditer(index.text)}
    named |= {*re.findall(r"[\w./-]+\.md", LINK.sub("", index.text))}
    named |= {f"{name}.md" for name in re.findall(r"\[\[([^\]|#]+)", index.text)}
    listed, waiting = {INDEX}, [name for name in named if name]
    while waiting:
        if (name := waiting.pop()) not in listed and (note := draft.notes.get(name)):
            listed.add(name)
            moved = note.stem.startswith("more_")
            links = LINK.finditer(note.text) if moved else (block.pointer for block in note.blocks)
            waiting += [target for link in links if link and (target := target_of(link, note))]
    return listed


def _has_content(note: Note) -> bool:
    signposts = [block for block in note.blocks if SIGNPOST.fullmatch(block.text)]
    return bool(note.tokens) and not (signposts and signposts == note.blocks)


def _pointer(note: Note, index: Note, *, stale: bool) -> str:
    title = next((each for each in (note.field("name"), *note.headings[:1]) if each and "[" not in each), "")
    hint = note.field("description")
    usable = hint and len(hint) <= _LONGEST_HINT and not (stale or is_relative(hint) or "[" in hint)
    title = "" if "]" in title or is_relative(title) else title
    return link_to(note.name, index, title) + (f" — {hint}" if usable else "")


def _type_of_target(draft: Draft, block: Block) -> str:
    name = target_of(block.pointer, block.note) if block.pointer else None
    return draft.note_for(name or "").field("type")


def _empty_sections(index: Note) -> dict[str, int]:
    """Where the line after each one's heading starts, by the type of note that it is named for."""
    used = {heading for block in index.blocks for heading in block.headings}
    headings = zip((token for token in index.tokens if token.type == "heading_open"), index.headings, strict=True)
    return {
        text.lower().removesuffix("s"): index.offsets[token.map[1]]
        for token, text in headings
        if token.map and text not in used
    }


def _end_of_own_text(index: Note) -> int:
    """After its last prose, where no open fence or foreign block can swallow the line."""
    ends = [token.map[1] for token in index.tokens if token.map and token.level == 0 and token.tag != "code"]
    head = index.head.count("\n") + 2 if index.head else 0
    end = ends[-1] if ends else head
    while end > head and (end - 1 in index.closed or not index.lines[end - 1].strip()):
        end -= 1
    return index.offsets[end]
