"""Acts that come while a dream is thinking."""

import pytest

from dreamd.api import connect
from dreamd.dream import deep
from harness import said


@pytest.fixture
def meanwhile(monkeypatch):
    """Has an act follow the dream's first plan, and lists all its plans."""
    plans, plan_dream = [], deep.plan_dream

    def arrange(act):
        def slowly(work):
            plans.append(plan_dream(work))
            if len(plans) == 1:
                act()
            return plans[-1]

        monkeypatch.setattr(deep, "plan_dream", slowly)
        return plans

    return arrange


@pytest.mark.parametrize(
    ("act", "plans", "kept"),
    [
        (["feedback", "up", "--scope", "me/a"], 1, True),
        (["remember", "The port is 7010.", "--scope", "me/b"], 1, True),
        (["remember", "The port is 7010.", "--scope", "me"], 2, True),
        (["forget", "--session", "s-03-02", "--scope", "me/a"], 2, False),
    ],
)
def test_it_thinks_again_only_if_what_it_read_has_changed(dreamd, meanwhile, act, plans, kept):
    made = meanwhile(lambda: dreamd.run(*act))
    dreamd.run("dream", dreamd.transcript(said("03-02", "Remember that I row.")), "--scope", "me/a")
    assert (len(made), "I row." in dreamd.texts("--scope", "me/a")) == (plans, kept)


def test_no_act_can_come_between_the_second_plan_and_its_commit(dreamd, monkeypatch):
    dreamd.run("remember", "I sing.")
    dreamd.run("ingest", dreamd.transcript(said("03-02", "Remember that I row.")))
    could_act, plan_dream = [], deep.plan_dream

    def outrun(work):
        plan = plan_dream(work)
        could_act.append(dreamd.sql("SELECT pg_try_advisory_xact_lock(1, hashtext('me'))")[0][0])
        if could_act[-1]:
            with connect(dreamd.home, scope="me") as client:
                client.remember(f"Locker {len(could_act)} is mine.")
        return plan

    monkeypatch.setattr(deep, "plan_dream", outrun)
    (run,) = dreamd.dream()
    assert (run["outcome"], run["audit"], could_act) == ("dreamed", [], [True, False])
    assert run["replay"] and "I row." in dreamd.texts()
