"""A chat agent with a memory. Any OpenAI-compatible endpoint answers:

python examples/agent.py http://127.0.0.1:11434/v1 qwen3:14b
"""

import os
import sys
import uuid

import httpx2

from dreamd.api import connect


def main(base_url: str, model: str) -> None:
    headers = {"Authorization": f"Bearer {os.environ.get('CHAT_API_KEY', 'none')}"}
    session = uuid.uuid4().hex
    with connect() as memory, httpx2.Client(base_url=base_url, headers=headers, timeout=600) as chat:
        # The block changes only when memory does, so it goes first, where a prompt cache can keep it.
        turns = [{"role": "system", "content": f"You are a helpful assistant.\n\n{memory.context().text}"}]
        for said in filter(None, map(str.strip, sys.stdin)):
            memory.busy(10)
            found = [result.text for result in memory.recall(said, limit=5, budget=400) if not result.superseded]
            recalled = "\n".join(["<dreamd-memory>", *found, "</dreamd-memory>"])
            asked = {"role": "user", "content": f"{recalled}\n\n{said}"}
            response = chat.post("chat/completions", json={"model": model, "messages": [*turns, asked]})
            reply = response.raise_for_status().json()["choices"][0]["message"]["content"] or ""
            print(reply, flush=True)
            turns += [{"role": "user", "content": said}, {"role": "assistant", "content": reply}]
            memory.add_messages(
                {"session": session, "role": turn["role"], "text": turn["content"]} for turn in turns[-2:]
            )
        memory.busy(0)
        # With the service running, leave this to the night.
        for run in memory.dream():
            print(f"{run.scope}: {run.outcome}: {run.reason}", file=sys.stderr)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
