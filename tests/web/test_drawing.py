"""The graph's layout, and word diffs."""

import pytest

from dreamd.web.site.graph import Edge, Node, lay_out
from dreamd.web.site.render import word_diff


def test_a_cluster_lies_around_its_centre():
    nodes = [Node(str(key), "A memory", "fact", "current", key == 4) for key in range(9)]
    boxes = lay_out(nodes, [Edge("4", str(key), "related") for key in range(9) if key != 4]).boxes
    assert (boxes[4].node.key, len({box.x for box in boxes}), len({box.y for box in boxes})) == ("4", 3, 3)


def test_no_two_labels_of_the_graph_share_a_place():
    nodes = [Node(str(key), "A memory " * 20, "fact", "current", False) for key in range(48)]
    edges = [Edge(str(key), str(key * 7 % 30), "related") for key in range(1, 30) if key != key * 7 % 30]
    drawing = lay_out(nodes, [*edges, *(Edge("30", str(key), "related") for key in range(31, 44))])
    assert len({(box.x, box.y) for box in drawing.boxes}) == len(nodes)
    assert all(0 < box.x < drawing.width and 0 < box.y < drawing.height for box in drawing.boxes)


@pytest.mark.parametrize(
    ("start", "ends"),
    [("The nightly export of all orders " * 4, ("Mondays", "Fridays")), ("我每周都去游泳" * 9, ("三", "四"))],
)
def test_labels_that_would_read_alike_show_where_they_differ(start, ends):
    boxes = lay_out([Node(end, start + end, "fact", "current", False) for end in ends], []).boxes
    assert [box.node.key in "".join(box.lines) for box in boxes] == [True, True]


@pytest.mark.parametrize(
    ("old", "new", "marked"),
    [
        ("The demo is on 2026-03-20.", "The demo is on 2026-03-21.", ["2026-03-20", "2026-03-21"]),
        ("We host on big Linode boxes.", "We host on small Hetzner boxes.", ["big Linode", "small Hetzner"]),
        ("Then the repo goes to the target.", "Then our repo goes to the target.", ["the", "our"]),
        ("我每周三去游泳", "我每周四去游泳", ["三", "四"]),
    ],
)
def test_a_diff_marks_whole_words(old, new, marked):
    assert [text for fate, text in word_diff(old, new) if fate != "same"] == marked
