"""What must hold right after a fault, and after the next dream."""

from collections.abc import Iterator

from command import Command
from scene import Scene
from state import State, read_state
from tally import Tally

from dreamd.api import DreamdError, connect


def judge(scene: Scene, struck: Command, tally: Tally, trial: str) -> State | None:
    """Checks what the fault left and what the next dream makes of it, and returns the former."""
    left = None
    tally.violated(trial, of_the_command(struck))
    try:
        with connect(scene.home, scope="me") as client:
            left = read_state(client, scene.home)
            tally.violated(trial, after_the_fault(scene, struck, left))
            # Agents delete transcripts, so what was stored must be enough.
            following = scene.dream(with_transcript=left.evidence != scene.after.evidence).finish()
            tally.violated(trial, after_the_next_dream(scene, following, read_state(client, scene.home)))
    except DreamdError as error:
        tally.violated(trial, [f"the store does not open unaided: {error}"])
    return left


def moment(scene: Scene, dream: Command, left: State) -> str:
    """Tells where the dream stopped, from what it left."""
    if dream.status == 0:
        return "not at all"
    if left.memory == scene.before.memory:
        if left.evidence != scene.after.evidence:
            return "before the evidence was stored"
        return "inside the commit's transaction" if scene.began_to_commit(dream) else "before the commit"
    if left.memory_file == scene.before.memory_file:
        return "committed but not published"
    return "between MEMORY.md and DREAMS.md" if left.diary == scene.before.diary else "after publishing"


def of_the_command(struck: Command) -> Iterator[str]:
    if struck.hung:
        yield f"the dream hung at {struck.steps[-1:]}"
    if "Traceback" in struck.output:
        yield f"the dream ended in a traceback: {struck.last_words}"
    if struck.status > 0 and "dreamd: " not in struck.output:
        yield f"the dream failed without saying why: {struck.last_words}"


def after_the_fault(scene: Scene, struck: Command, left: State) -> Iterator[str]:
    before, after = scene.before, scene.after
    if left.memory not in (before.memory, after.memory):
        yield f"memory is neither wholly before nor wholly after: {left.differences(after)}"
    if not before.evidence <= left.evidence <= after.evidence:
        yield "evidence was lost or altered"
    if not left.replays:
        yield "the ledger does not replay"
    if left.memory_file not in (before.memory_file, after.memory_file):
        yield "MEMORY.md is not whole"
    if left.diary != before.diary and not _tells_of_tonight(scene, left):
        yield "DREAMS.md is not whole"
    if left.memory == before.memory and (left.memory_file, left.diary) != (before.memory_file, before.diary):
        yield "the files show what was not committed"
    if struck.status == 0 and (left.memory, left.memory_file) != (after.memory, after.memory_file):
        yield "the dream reported success for work that it did not finish"


def after_the_next_dream(scene: Scene, following: Command, ended: State) -> Iterator[str]:
    if following.status:
        yield f"the next dream failed: {following.last_words}"
        return
    if ended.memory != scene.after.memory:
        yield f"the next dream ends in another memory: {ended.differences(scene.after)}"
    if ended.evidence != scene.after.evidence:
        yield "evidence is missing or doubled after the next dream"
    if not ended.replays:
        yield "the ledger does not replay after the next dream"
    if ended.memory_file != scene.after.memory_file or not _tells_of_tonight(scene, ended):
        yield "the files did not catch up"
    if ended.unfinished:
        yield f"the next dream left work undone: {ended.unfinished}"


def _tells_of_tonight(scene: Scene, state: State) -> bool:
    """Tells whether the diary has tonight's entry. Entries name runs, so only their sections are compared."""

    def sections(diary: str) -> list[str]:
        return [line for line in diary.splitlines() if line.startswith("### ")]

    last_line = scene.before.diary.splitlines(keepends=True)[-1]
    return state.diary.endswith(last_line) and sections(state.diary) == sections(scene.after.diary)
