"""Draws the graph. Each cluster is laid out around its hub, on a grid that keeps any label from covering another."""

import itertools
import math
import os.path
import textwrap
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fastapi import APIRouter, Response

from dreamd.api import records
from dreamd.api.browse.memories import GRAPH_SIZE, graph_sample, names_of
from dreamd.text.analysis import find_themes
from dreamd.text.clean import clean, one_line
from dreamd.text.words import search_terms, stem
from dreamd.web.site.visit import Choice, Reader

router = APIRouter()
_COLUMNS, _CELL_WIDTH, _CELL_HEIGHT = 5, 228, 108
_WIDTH, _HEIGHT, _NAME_HEIGHT = 188, 66, 30
_LINES, _LETTERS, _LETTER_WIDTH = 3, 25, 8
# So many letters before a difference are shown with it.
_LEAD_IN = 16
Cell = tuple[int, int]


@dataclass(frozen=True)
class Node:
    key: str
    text: str
    kind: str
    """It is a memory's kind, or `name`."""
    status: str
    central: bool


@dataclass(frozen=True)
class Edge:
    start: str
    end: str
    kind: str


@dataclass(frozen=True)
class Box:
    node: Node
    lines: list[str]
    x: float
    y: float
    """The point (x, y) is its middle."""
    width: float
    height: float

    def rim_towards(self, x: float, y: float) -> tuple[float, float]:
        share = 1 / max(abs(x - self.x) / (self.width / 2 + 3), abs(y - self.y) / (self.height / 2 + 3))
        return round(self.x + share * (x - self.x), 1), round(self.y + share * (y - self.y), 1)


@dataclass(frozen=True)
class Drawing:
    width: int
    height: int
    boxes: list[Box]
    paths: list[tuple[str, str]]
    """Each edge has its kind and its SVG path here."""
    centre: str | None
    """The view opens on this node."""


@router.get("/graph")
def graph(visit: Reader, around: Choice = "", name: Choice = "") -> Response:
    name = one_line(clean(name))
    sample = graph_sample(visit.memory, around=around, name=name)
    centre = sample.centre.id if sample.centre else None
    nodes = [Node(each.id, each.text, each.kind, each.status, each.id == centre) for each in sample.memories]
    edges = _links(sample.memories)
    for node, holders in _names(sample.memories, name, centre):
        nodes.append(node)
        edges += [Edge(memory_id, node.key, "names") for memory_id in holders]
    if centre:
        linked = {key for edge in edges if centre in (edge.start, edge.end) for key in (edge.start, edge.end)}
        edges += [Edge(centre, key, "near") for key in sample.near if key not in linked]
    drawing, shown = lay_out(nodes, edges), len(sample.memories)
    return visit.page("graph", drawing=drawing, shown=shown, total=sample.total, centre=sample.centre, name=name)


def _links(memories: Sequence[records.State]) -> list[Edge]:
    ids = {each.id for each in memories}
    edges = [Edge(each.id, each.superseded_by, "replaced") for each in memories if each.superseded_by in ids]
    pairs = {frozenset((each.id, other)) for each in memories for other in ids.intersection(each.related) - {each.id}}
    pairs -= {frozenset((edge.start, edge.end)) for edge in edges}
    return edges + [Edge(first, second, "related") for first, second in sorted(map(sorted, pairs))]


def _names(memories: Sequence[records.State], sought: str, centre: str | None) -> Iterator[tuple[Node, list[str]]]:
    """Yields the names and themes that are worth a node, each with the ids of the memories that hold it."""
    holders: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for memory in memories:
        is_sought = sought and set(search_terms(sought)) <= set(search_terms(memory.text))
        for name in [*names_of(memory), *([sought] if is_sought else [])]:
            holders[name.casefold()].setdefault(memory.id, name)
    for theme in find_themes(((memory.id, memory.statement) for memory in memories), fewest=2):
        for memory in memories:
            if stem(theme["name"]) in search_terms(memory.text):
                holders[theme["name"].casefold()].setdefault(memory.id, theme["name"])
    has_room = len(memories) < GRAPH_SIZE // 2
    for key, spellings in sorted(holders.items(), key=lambda each: -len(each[1]))[: GRAPH_SIZE // 3]:
        is_central = key == sought.casefold()
        if len(spellings) > 1 or centre in spellings or is_central or has_room:
            yield Node(f"name {key}", next(iter(spellings.values())), "name", "current", is_central), list(spellings)


def lay_out(nodes: Sequence[Node], edges: Sequence[Edge]) -> Drawing:
    """Places the clusters from the top down, the largest first. The same input always gives the same picture."""
    neighbours: dict[str, list[str]] = {node.key: [] for node in nodes}
    for edge in edges:
        neighbours[edge.start].append(edge.end)
        neighbours[edge.end].append(edge.start)
    clusters: list[dict[str, Cell]] = []
    hubs = sorted(nodes, key=lambda node: (not node.central, -len(neighbours[node.key])))
    for hub in hubs:
        if not any(hub.key in cluster for cluster in clusters):
            clusters.append(_around(hub.key, neighbours))
    cells: dict[str, Cell] = {}
    taken: set[Cell] = set()
    for cluster in sorted(clusters, key=len, reverse=True):
        placed = _moved_to_fit(cluster, taken)
        cells |= placed
        taken |= _bounding_cells(placed)
    boxes = {node.key: _box(node, _label(node, nodes), *cells[node.key]) for node in nodes}
    paths = [(edge.kind, _path(boxes[edge.start], boxes[edge.end])) for edge in edges]
    rows = 1 + max((row for _, row in cells.values()), default=0)
    in_reading_order = sorted(boxes.values(), key=lambda box: (box.y, box.x))
    return Drawing(_COLUMNS * _CELL_WIDTH, rows * _CELL_HEIGHT, in_reading_order, paths, hubs[0].key if hubs else None)


def _around(hub: str, neighbours: Mapping[str, Sequence[str]]) -> dict[str, Cell]:
    """Works outwards from the hub, and gives each node the free cell nearest to its neighbours placed so far."""
    members = [hub]
    for key in members:
        members += [other for other in dict.fromkeys(neighbours[key]) if other not in members]
    across, down = _COLUMNS // 2, math.ceil(len(members) / _COLUMNS)
    # Of equally good cells, the one nearest to the hub and to its row comes first.
    free = list(itertools.product(range(-across, across + 1), range(-down, down + 1)))
    free.sort(key=lambda cell: (math.hypot(*cell), abs(cell[1])))
    cells: dict[str, Cell] = {}
    for key in members:
        placed = [cells[other] for other in neighbours[key] if other in cells]
        cells[key] = min(free, key=lambda cell: sum(math.dist(cell, other) for other in placed))
        free.remove(cells[key])
    left, top = (min(cell[axis] for cell in cells.values()) for axis in (0, 1))
    return {key: (column - left, row - top) for key, (column, row) in cells.items()}


def _moved_to_fit(shape: dict[str, Cell], taken: set[Cell]) -> dict[str, Cell]:
    """Moves the cluster to the first place from the top where it has room."""
    width = 1 + max(column for column, _ in shape.values())
    moves = ((right, down) for down in itertools.count() for right in range(_COLUMNS - width + 1))
    tries = ({key: (column + right, row + down) for key, (column, row) in shape.items()} for right, down in moves)
    return next(moved for moved in tries if taken.isdisjoint(_bounding_cells(moved)))


def _bounding_cells(cells: dict[str, Cell]) -> set[Cell]:
    """Returns the cluster's cells with its gaps, in which another node would seem to belong to it."""
    columns, rows = zip(*cells.values(), strict=True)
    return set(itertools.product(range(min(columns), max(columns) + 1), range(min(rows), max(rows) + 1)))


def _label(node: Node, nodes: Sequence[Node]) -> list[str]:
    """Returns the lines of a label. If another text would read alike, it skips to where the two differ."""
    lines = _wrapped(node, node.text)
    alike = [other.text for other in nodes if other.text != node.text and _wrapped(other, other.text) == lines]
    if not alike or node.kind == "name":
        return lines
    shared = max((os.path.commonprefix([node.text, text]) for text in alike), key=len)  # noqa: RUF071
    start = shared.find(" ", -_LEAD_IN) + 1 or max(0, len(shared) - _LEAD_IN // 2)
    return [lines[0][: _letters_a_line(node) - 1] + "…", *_wrapped(node, node.text[start:], _LINES - 1)]


def _wrapped(node: Node, text: str, lines: int = _LINES) -> list[str]:
    most = 1 if node.kind == "name" else lines
    return textwrap.wrap(text, _letters_a_line(node), max_lines=most, placeholder="…") or [""]


def _letters_a_line(node: Node) -> int:
    return (_LETTERS - 6 * (node.kind == "name")) // (1 + _is_wide(node.text))


def _is_wide(text: str) -> bool:
    return any(unicodedata.east_asian_width(letter) == "W" for letter in text)


def _box(node: Node, lines: list[str], column: int, row: int) -> Box:
    is_name = node.kind == "name"
    width = min(_WIDTH, 28 + _LETTER_WIDTH * (1 + _is_wide(node.text)) * len(lines[0])) if is_name else _WIDTH
    middle = (column + 0.5) * _CELL_WIDTH, (row + 0.5) * _CELL_HEIGHT
    return Box(node, lines, *middle, width, _NAME_HEIGHT if is_name else _HEIGHT)


def _path(start: Box, end: Box) -> str:
    """Returns the SVG path of an edge. A long one is bent, so that it does not seem to end at the labels in between."""
    across, down = end.x - start.x, end.y - start.y
    is_long = abs(across) > 1.5 * _CELL_WIDTH or abs(down) > 1.5 * _CELL_HEIGHT
    bend = (_CELL_WIDTH * (not across), _CELL_HEIGHT * (not down)) if is_long else (0, 0)
    via = (start.x + end.x) / 2 + bend[0], (start.y + end.y) / 2 + bend[1]
    return "M{} {} Q{} {} {} {}".format(*start.rim_towards(*via), *via, *end.rim_towards(*via))
