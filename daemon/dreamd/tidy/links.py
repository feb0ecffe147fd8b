"""Mends the links between notes, and gives each topic file one line in the index."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import unquote

from dreamd.text.dates import is_relative
from dreamd.tidy.draft import Draft, Edit, Splice, insertion
from dreamd.tidy.notes import CODE, INDEX, LINK, SIGNPOST, Block, Note, is_file_name, is_title, plain
from dreamd.tidy.redundancy import Lookalikes, absorbs
from dreamd.tidy.rewrites import damage

_LONGEST_HINT = 200


def target_of(link: re.Match[str], note: Note) -> str | None:
    """Returns the name of the Markdown file that the link means, or None if it leads out of the folder."""
    path = unquote(link["target"].strip("<> ").partition("#")[0])
    name = posixpath.normpath(posixpath.join(posixpath.dirname(note.name), path))
    outside = re.match(r"[/~\\]|\w+:", path) or any(part.startswith(".") for part in name.split("/"))
    return name if name.lower().endswith(".md") and not outside else None


def link_to(name: str, note: Note, label: str = "") -> str:
    """Returns a Markdown link that leads from the note to the named file."""
    return f"[{label or posixpath.basename(name)}]({_address(name, note)})"


def mend_links(draft: Draft) -> None:
    """Points each dead link at the one file of that name, or else takes the link off its words."""
    namesakes = defaultdict(list)
    for each in draft.folder.names:
        namesakes[_spelling(each)].append(each)
    prose = (block for block in draft.blocks() if not block.pointer and not block.parent)
    said = Lookalikes((each.claim for block in prose for each in block.statements), 10)
    for block in draft.blocks():
        for link in _links(block):
            name = target_of(link, block.note)
            if not name or draft.folder.has(name) or name in draft.notes:
                continue
            found = [each for each in namesakes[_spelling(name)] if each != block.note.name]
            # "docs/api.md" is more likely the project's file than the note "api.md".
            if len(found) == 1 and draft.folder.has(posixpath.dirname(name) or found[0]):
                _relink(draft, block, link, found[0])
            else:
                _unlink(draft, block, link, name, said)


def _relink(draft: Draft, block: Block, link: re.Match[str], name: str) -> None:
    address = _address(name, block.note) + "".join(link["target"].strip("<>").partition("#")[1:])
    start, end = link.span("target")
    new = block.text[:start] + address + block.text[end:]
    edit = Edit("relink", block.note.name, block.text, new, f"the file is now {name}")
    draft.make(edit, Splice(block.note, block.start + start, block.start + end, address))


def _unlink(draft: Draft, block: Block, link: re.Match[str], name: str, said: Lookalikes) -> None:
    note, pointer, label = block.note, block.pointer, link["label"]
    # A path with folders may be one in the agent's project, and so worth keeping.
    in_project = "/" in name and not draft.folder.has(posixpath.dirname(name))
    if in_project and is_file_name(label):
        draft.refuse(Edit("unlink", note.name, block.text, "", ""), f"{name} may be a file of the project")
        return
    start, end = link.span()
    text = f"{label} (`{link['target']}`)" if in_project else label
    if pointer and pointer.start("label") == link.start("label") and not in_project:
        hint = plain(pointer["hint"] or "")
        held = any(absorbs(other, hint) for other in said.like(hint)) and is_title(label)
        if (held or (not hint and is_file_name(label))) and not block.leads and not block.attached:
            edit = Edit("unlink", note.name, block.text, "", f"{name} is gone, and the line holds no fact of its own")
            draft.make(edit, Splice(note, block.line_start, block.line_end))
            return
        if hint and is_file_name(label):
            start, end, text = 0, pointer.start("hint"), ""
    new = block.text[:start] + text + block.text[end:]
    edit = Edit("unlink", note.name, block.text, new, f"{name} is gone")
    splice = Splice(note, block.start + start, block.start + end, text)
    reasons = damage(plain(block.text), plain(new)) if plain(block.text) else []
    draft.make(edit, splice, doubt=next(iter(reasons), None))


def _links(block: Block) -> Iterator[re.Match[str]]:
    code = [found.span() for found in re.finditer(rf"{CODE.pattern}|<!--.*?-->", block.text, re.S)]
    for link in LINK.finditer(block.text):
        if not any(start <= link.start() < end for start, end in code):
            yield link


def _address(name: str, note: Note) -> str:
    path = posixpath.relpath(f"/{name}", f"/{posixpath.dirname(note.name)}")
    return re.sub(r'[ ()#%"<>:]', lambda found: f"%{ord(found[0]):02X}", path)


def _spelling(name: str) -> str:
    return re.sub(r"[\s_-]", "", posixpath.basename(name)).casefold()


def drop_repeated_pointers(draft: Draft) -> None:
    """Removes each line of the index that another pointer to the same file says in full."""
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
    """Adds a line to the index for each topic file that it does not lead to."""
    if not (index := draft.notes.get(INDEX)):
        return
    listed = _listed(draft)
    pointers = [block for block in index.blocks if block.pointer and not block.parent]
    # A new pointer goes beside the last pointer to a note of the same type.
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
    """Returns the files that the index names in any way, directly or through other lists of pointers."""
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
    """Maps the type of note that each empty section is named for to the offset below its heading."""
    used = {heading for block in index.blocks for heading in block.headings}
    headings = zip((token for token in index.tokens if token.type == "heading_open"), index.headings, strict=True)
    return {
        text.lower().removesuffix("s"): index.offsets[token.map[1]]
        for token, text in headings
        if token.map and text not in used
    }


def _end_of_own_text(index: Note) -> int:
    """Returns the offset after the index's last prose, where no open fence or foreign block can swallow a line."""
    ends = [token.map[1] for token in index.tokens if token.map and token.level == 0 and token.tag != "code"]
    head = index.head.count("\n") + 2 if index.head else 0
    end = ends[-1] if ends else head
    while end > head and (end - 1 in index.closed or not index.lines[end - 1].strip()):
        end -= 1
    return index.offsets[end]
