"""Draws the figures as one SVG with three panels of bars."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from report import Row

# Mid tones on no background read on white and on black. A media query would follow the system, not the page.
_TEXT, _OURS, _THEIRS = "#737c87", "#6f6ff0", "#98a1ab"
_NAMES, _PANEL, _BAR, _TOP, _LINE = 170, 200, 135, 48, 26


@dataclass(frozen=True)
class Panel:
    title: str
    note: str
    values: Sequence[float | None]
    full: float
    """The value of a bar of full length. A greater one is drawn broken."""
    decimals: int = 0


def as_svg(rows: Sequence[Row], sample_size: int) -> str:
    panels = _panels(rows, sample_size)
    width, height = _NAMES + _PANEL * len(panels), _TOP + _LINE * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'role="img" font-family="system-ui, sans-serif" font-size="13" fill="{_TEXT}">',
        "<title>Recall, search latency and ingest rate</title>",
        *(_text(_NAMES - 12, _TOP + _LINE * n + 13, row.name, 'text-anchor="end"') for n, row in enumerate(rows)),
        *(part for n, panel in enumerate(panels) for part in _draw(panel, _NAMES + _PANEL * n, rows)),
        "</svg>",
    ]
    return "\n".join(parts) + "\n"


def _panels(rows: Sequence[Row], sample_size: int) -> list[Panel]:
    # Bars side by side must be over the same questions.
    sampled = any(row.recall_at_10 is None for row in rows)
    recalls = [row.sample_recall_at_10 if sampled else row.recall_at_10 for row in rows]
    asked = f"sample of {sample_size:,}" if sampled else f"{rows[0].asked:,} questions"
    times, rates = [row.p95_ms for row in rows], [row.turns_per_second for row in rows]
    # A reranker takes seconds, which would flatten the other bars to nothing.
    slowest, *others = sorted(times, reverse=True)
    full_time = 1.5 * others[0] if others and slowest > 5 * others[0] else slowest
    return [
        Panel("Recall@10, %", f"{asked}; higher is better", recalls, 100, decimals=1),
        Panel("Search p95, ms", "lower is better", times, full_time),
        Panel("Ingest, turns/s", "higher is better", rates, max(rate or 0 for rate in rates)),
    ]


def _draw(panel: Panel, left: int, rows: Sequence[Row]) -> Iterator[str]:
    yield _text(left, 16, panel.title, 'font-weight="600"')
    yield _text(left, 33, panel.note, 'font-size="11"')
    for n, (row, value) in enumerate(zip(rows, panel.values, strict=True)):
        if value is None:
            continue
        top, colour = _TOP + _LINE * n, _OURS if row.system == "dreamd" else _THEIRS
        length = max(1, round(_BAR * min(1, value / panel.full)))
        if value > panel.full:
            outline = f"M{left} {top}h{length - 18}l-6 17H{left}z M{left + length} {top}h-13l-6 17h19z"
        else:
            outline = f"M{left} {top}h{length}v17H{left}z"
        yield f'<path d="{outline}" fill="{colour}"/>'
        yield _text(left + length + 6, top + 13, f"{value:,.{panel.decimals}f}")


def _text(x: int, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}'.rstrip() + f">{escape(words)}</text>"
