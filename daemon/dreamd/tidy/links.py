"""Mends links between the notes."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import unquote

from dreamd.tidy import ratify
from dreamd.tidy.draft import Draft, Edit, Splice
from dreamd.tidy.notes.lines import CODE, LINK, is_file_name, is_title, plain
from dreamd.tidy.notes.lookalikes import Lookalikes
from dreamd.tidy.notes.parsing import Block, Note
from dreamd.tidy.notes.redundancy import absorbs


def target_of(link: re.Match[str], note: Note) -> str | None:
    """The Markdown file in the folder that it means. Whatever lies outside is not tidy's to judge."""
    path = unquote(link["target"].strip("<> ").partition("#")[0])
    name = posixpath.normpath(posixpath.join(posixpath.dirname(note.name), path))
    outside = re.match(r"[/~\\]|\w+:", path) or any(part.startswith(".") for part in name.split("/"))
    return name if name.lower().endswith(".md") and not outside else None


def link_to(name: str, note: Note, label: str = "") -> str:
    return f"[{label or posixpath.basename(name)}]({_address(name, note)})"


def mend_links(draft: Draft) -> None:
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
    draft.make(edit, splice, doubt=ratify.rewording(block.text, new) if plain(block.text) else None)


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
