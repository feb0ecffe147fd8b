"""Cuts Markdown into the pieces that people add and edit one at a time."""

from collections.abc import Iterator

from markdown_it import MarkdownIt

_PARSER = MarkdownIt().disable(["inline", "reference"])
_LISTS = ("bullet_list_open", "ordered_list_open")
_LONGEST_LEAD_IN = 100


def paragraphs(text: str) -> Iterator[tuple[int, str]]:
    """Blocks and the items of lists, each with its line. Code and quotations keep their marks."""
    lines = [line.rstrip() for line in text.split("\n")]
    blocks = [
        (token.type, token.map[0] + 1, "\n".join(lines[token.map[0] : token.map[1]]).strip())
        for token in _PARSER.parse(text)
        if token.map and token.level == (token.type == "list_item_open") and token.type != "hr"
    ]
    lead_in = ""
    for place, (kind, line, block) in enumerate(blocks):
        if kind == "list_item_open":
            # Without the number, which an insertion above changes.
            item = "- " + block[len(block.split(maxsplit=1)[0]) :].strip()
            if item != "- ":
                yield line, lead_in + item
        elif kind not in _LISTS:
            # "Things I never do:" belongs to each item below it.
            leads = place + 1 < len(blocks) and blocks[place + 1][0] in _LISTS and _is_lead_in(block)
            lead_in = f"{block}\n" if leads else ""
            if not leads:
                yield line, block


def _is_lead_in(block: str) -> bool:
    return block.rstrip("*_").endswith(":") and len(block) <= _LONGEST_LEAD_IN and "\n" not in block
