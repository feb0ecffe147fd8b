"""The decisions that the command line's review and the pages share."""

from dreamd.api import NotFoundError, connect
from dreamd.api.review import decide, take_back
from harness import said


def test_each_decision_on_a_line_or_a_proposal_can_be_taken_back(dreamd):
    dreamd.dream(said("03-01", "Always ask Ada first.", scope="me/shop"))
    dreamd.configure('review = "all"')
    dreamd.dream(said("03-02", "Never push on Fridays.", scope="me/shop"))
    with connect(dreamd.home, scope="me/shop") as client:

        def state():
            lines = [(each.scope, each.text, each.shared) for each in client.memories()]
            return lines, [each.text for each in client.unreviewed()], len(client.inbox())

        before = state()
        for action in ("keep", "reword", "drop", "everywhere", "share"):
            for entry in (client.unreviewed()[0].id, client.inbox()[0].id):
                done = decide(client, action, [entry], text="Ask Bram last.")
                assert (done.errors, state() != before) == ([], True), (action, entry)
                undone = take_back(client, [act.id for act in done.acts], done.kept)
                assert (undone.errors, state()) == ([], before), (action, entry)

        (line,), (item,) = client.unreviewed(), client.inbox()
        assert "no words" in str(decide(client, "reword", [item.id], text=" ").errors[0])
        assert state() == before
        done = decide(client, "core", ["nosuchline", line.id])
        assert ([type(error) for error in done.errors], client.why(line.id).tier) == ([NotFoundError], "core")
