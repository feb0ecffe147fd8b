"""Replaces what a person contradicted in a session by their own words."""

from dreamd.text.changes import announces_a_change
from dreamd.text.compare import is_first_person
from dreamd.text.dates import absolute_dates
from dreamd.text.markdown import plain
from dreamd.tidy.draft import Draft, Edit
from dreamd.tidy.folder import is_journal
from dreamd.tidy.notes.redundancy import absorbs, contradicts, names_its_subject
from dreamd.tidy.sessions import Sessions
from dreamd.tidy.statements import claims, retire


def apply_corrections(draft: Draft, sessions: Sessions) -> None:
    for statement in claims(draft):
        name, claim = statement.block.note.name, statement.claim
        if is_journal(statement.block.note):
            continue
        # Only the person's last word on it counts.
        remarks = (each for each in sessions.about(claim) if absorbs(each.text, claim) or contradicts(claim, each.text))
        if not (remark := next(remarks, None)) or absorbs(remark.text, claim):
            continue
        day = remark.time.date()
        said = plain(absolute_dates(remark.text, day))
        edit = Edit("supersede", name, statement.text, said, "")
        if day < statement.written.first:
            continue
        if day <= statement.written.last:
            draft.refuse(edit, f"session {remark.session} disagrees on {day}, but the note may be newer")
        elif not names_its_subject(statement, announced=announces_a_change(remark.text)):
            draft.refuse(edit, f"session {remark.session} disagrees on {day}, but may mean something else")
        else:
            # In the agent's notes "I" would be the agent.
            said = f"{plain(remark.speaker)}: {said}" if is_first_person(said) else said
            retire(draft, statement, said, day, f"session {remark.session} says otherwise", new=f"{said} (said {day})")
