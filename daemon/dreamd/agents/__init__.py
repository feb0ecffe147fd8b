"""The agents that dreamd knows. To add one, write a module with a subclass of `base.Agent`, and list it here."""

from dreamd.agents.base import Agent
from dreamd.agents.claude_code import ClaudeCode
from dreamd.agents.codex import Codex
from dreamd.agents.gemini import Gemini
from dreamd.agents.openclaw import OpenClaw

AGENTS: dict[str, Agent] = {agent.name: agent for agent in (ClaudeCode(), Codex(), Gemini(), OpenClaw())}


def moved_roots() -> dict[str, str]:
    """Returns the variables that move any agent's files, in a form that holds in every working directory."""
    return {name: value for agent in AGENTS.values() for name, value in agent.moved_roots().items()}
