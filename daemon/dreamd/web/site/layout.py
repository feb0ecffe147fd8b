"""Places the graph. NetworkX shapes each cluster; a grid then keeps any label from covering another."""

import itertools
import math
import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import networkx

_COLUMNS, _CELL_WIDTH, _CELL_HEIGHT = 5, 228, 108
_WIDTH, _HEIGHT, _NAME_HEIGHT = 188, 66, 30
_LINES, _LETTERS, _LETTER_WIDTH = 3, 25, 8
Cell = tuple[int, int]


@dataclass(frozen=True)
class Node:
    key: str
    text: str
    kind: str
    """A memory's, or `name`."""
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
    """Of its middle."""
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
    """The kind of each edge, and its SVG path."""


def lay_out(nodes: Sequence[Node], edges: Sequence[Edge]) -> Drawing:
    graph = networkx.Graph()
    graph.add_nodes_from(node.key for node in nodes)
    graph.add_edges_from((edge.start, edge.end) for edge in edges)
    cells: dict[str, Cell] = {}
    # In the order given, so that the same memory always gives the same picture.
    clusters = [[key for key in graph if key in members] for members in networkx.connected_components(graph)]
    taken: set[Cell] = set()
    for members in sorted(clusters, key=len, reverse=True):
        placed = _fitted(_shape(graph, members), taken)
        cells |= placed
        taken |= _covered(placed)
    boxes = {node.key: _box(node, *cells[node.key]) for node in nodes}
    paths = [(edge.kind, _path(boxes[edge.start], boxes[edge.end])) for edge in edges]
    rows = 1 + max((row for _, row in cells.values()), default=0)
    in_reading_order = sorted(boxes.values(), key=lambda box: (box.y, box.x))
    return Drawing(_COLUMNS * _CELL_WIDTH, rows * _CELL_HEIGHT, in_reading_order, paths)


def _shape(graph: "networkx.Graph[str]", members: list[str]) -> dict[str, Cell]:
    if len(members) < 3:
        return {key: (column, 0) for column, key in enumerate(members)}
    cluster = networkx.Graph()
    cluster.add_nodes_from(members)
    cluster.add_edges_from(graph.edges(members))
    columns = min(_COLUMNS, math.ceil(math.sqrt(len(members))))
    rows = math.ceil(1.2 * len(members) / columns)
    free = set(itertools.product(range(columns), range(rows)))
    places, cells = networkx.spring_layout(cluster, seed=1), {}
    for key in sorted(members, key=lambda key: -cluster.degree[key]):
        wanted = ((places[key][0] + 1) / 2 * (columns - 1), (places[key][1] + 1) / 2 * (rows - 1))
        cells[key] = min(free, key=lambda cell: (math.dist(cell, wanted), cell))
        free.remove(cells[key])
    _shorten_edges(cluster, cells, free)
    left, top = (min(cell[axis] for cell in cells.values()) for axis in (0, 1))
    return {key: (column - left, row - top) for key, (column, row) in cells.items()}


def _shorten_edges(cluster: "networkx.Graph[str]", cells: dict[str, Cell], free: set[Cell]) -> None:
    """The grid has pushed some nodes away from their neighbours, and a long edge runs behind other labels."""
    neighbours = {key: list(cluster[key]) for key in cells}
    holders: dict[Cell, str | None] = dict.fromkeys(sorted(free)) | {cell: key for key, cell in cells.items()}

    def strain(key: str | None, at: Cell, partner: str | None) -> int:
        others = [cells[other] for other in neighbours[key] if other != partner] if key else []
        return sum((at[0] - column) ** 2 + (at[1] - row) ** 2 for column, row in others)

    for _ in range(4):
        for here, there in itertools.combinations(holders, 2):
            one, other = holders[here], holders[there]
            if strain(one, there, other) + strain(other, here, one) < strain(one, here, other) + strain(
                other, there, one
            ):
                holders[here], holders[there] = other, one
                cells |= {key: cell for key, cell in ((one, there), (other, here)) if key}


def _fitted(shape: dict[str, Cell], taken: set[Cell]) -> dict[str, Cell]:
    """At the first place from the top where it has room."""
    width = 1 + max(column for column, _ in shape.values())
    moves = ((right, down) for down in itertools.count() for right in range(_COLUMNS - width + 1))
    tries = ({key: (column + right, row + down) for key, (column, row) in shape.items()} for right, down in moves)
    return next(moved for moved in tries if taken.isdisjoint(_covered(moved)))


def _covered(cells: dict[str, Cell]) -> set[Cell]:
    """With its gaps, where a stranger would seem to belong to it."""
    columns, rows = zip(*cells.values(), strict=True)
    return set(itertools.product(range(min(columns), max(columns) + 1), range(min(rows), max(rows) + 1)))


def _box(node: Node, column: int, row: int) -> Box:
    is_wide = any(unicodedata.east_asian_width(letter) == "W" for letter in node.text)
    is_name = node.kind == "name"
    letters = (_LETTERS - 6 * is_name) // (1 + is_wide)
    lines = textwrap.wrap(node.text, letters, max_lines=1 if is_name else _LINES, placeholder="…") or [""]
    width = min(_WIDTH, 28 + _LETTER_WIDTH * (1 + is_wide) * len(lines[0])) if is_name else _WIDTH
    middle = (column + 0.5) * _CELL_WIDTH, (row + 0.5) * _CELL_HEIGHT
    return Box(node, lines, *middle, width, _NAME_HEIGHT if is_name else _HEIGHT)


def _path(start: Box, end: Box) -> str:
    """A long one is bent, so that it does not seem to end at the labels in between."""
    across, down = end.x - start.x, end.y - start.y
    is_long = abs(across) > 1.5 * _CELL_WIDTH or abs(down) > 1.5 * _CELL_HEIGHT
    bend = (_CELL_WIDTH * (not across), _CELL_HEIGHT * (not down)) if is_long else (0, 0)
    via = (start.x + end.x) / 2 + bend[0], (start.y + end.y) / 2 + bend[1]
    return "M{} {} Q{} {} {} {}".format(*start.rim_towards(*via), *via, *end.rim_towards(*via))
