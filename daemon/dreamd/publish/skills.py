"""SKILL.md, in the Agent Skills format. It never has `allowed-tools`: no model may pre-approve a tool."""

import json
from datetime import tzinfo

from dreamd.store.inbox import Skill
from dreamd.text.markdown import plain

MARK = 'written-by: "dreamd"'


def skill_text(skill: Skill, zone: tzinfo) -> str:
    confirmations = [source for source in skill.sources if source.origin == "person"]
    lines = [
        "---",
        f"name: {_quoted(skill.name)}",
        f"description: {_quoted(skill.description)}",
        "metadata:",
        f"  {MARK}",
    ]
    lines += [
        f"  sessions: {_quoted(', '.join(source.session for source in confirmations))}",
        "---",
        "",
        f"# {skill.name}",
        "",
    ]
    lines += [f"{number}. {_inert(plain(step))}" for number, step in enumerate(skill.steps, 1)]
    lines += ["", "## Sources", ""]
    for source in confirmations:
        place = f"{source.speaker}, {source.said_at.astimezone(zone).date()}, session {source.session}"
        lines.append(f"- “{_inert(plain(source.quote))}” ({_inert(plain(place))})")
    return "\n".join(lines) + "\n"


def _quoted(text: str) -> str:
    """JSON is YAML. The reference parser ends the front matter at any three hyphens, even inside a string."""
    return json.dumps(text, ensure_ascii=False).replace("---", "--\\u002d")


def _inert(line: str) -> str:
    """Claude Code runs a command in backticks after an exclamation mark as it loads the skill."""
    return line.replace("!`", "! `")
