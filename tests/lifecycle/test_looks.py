"""The look at the world that comes before a claim: the scope's preview and check, and what a door has bound."""

from datetime import UTC, datetime, timedelta

import pytest

from gateway.core import events
from gateway.core.approval import NotYet
from gateway.core.binding import Binding, digest
from gateway.core.errors import WrongState
from gateway.flow import binding, execute
from tests.lifecycle.steps import approved

pytestmark = pytest.mark.promise(1)


def door(code):
    return Binding(digests={"code": digest(code)})


@pytest.fixture
def world(site):
    """The file that `look.sh` prints. Each look is counted in `looks`."""
    site.script("echo >> looks; cat world", "look.sh")
    (path := site.folder / "world").write_text("3 files would go")
    return path


@pytest.mark.parametrize("program", ["preview", "check"])
def test_run_is_not_claimed_without_a_look_where_its_scope_wants_one(site, world, program):
    site.scope(**{program: ["./look.sh"]})
    assert site.claim(approved(site)) is NotYet.HELD


def test_scheduled_run_is_not_looked_at_before_its_time(site, world):
    site.scope(preview=["./look.sh"])
    run = approved(site, not_before=datetime.now(UTC) + timedelta(hours=1))
    assert (binding.look(site.app, site.run(run)), (site.folder / "looks").read_text()) == (None, "\n")


def test_mail_that_some_recipients_have_is_not_kept_from_the_rest_by_a_changed_preview(site, world):
    site.scope(preview=["./look.sh"])
    with site.app.store.folder(run := approved(site)).edit() as change:
        change.record(events.Delivered(recipients=["sofi@example.net"], message_id="<1@example.org>"))
    world.write_text("3,000 files would go")
    site.claim(run).worker.release()


@pytest.mark.parametrize("has_preview", [False, True])
def test_callers_code_and_the_preview_are_both_held_to_what_was_shown(site, world, has_preview):
    site.scope(executor="caller", command=None, preview=["./look.sh"] if has_preview else None)
    same, changed = (approved(site, payload={"n": n}, binding=door("old").model_dump()) for n in range(2))
    with pytest.raises(WrongState, match="Repeat that call"):
        execute.claim_as_caller(site.app, same, leased=False)
    execute.claim_as_caller(site.app, same, leased=False, door=door("old")).worker.release()
    assert execute.claim_as_caller(site.app, changed, leased=False, door=door("new")) is NotYet.NOT_APPROVED
    ending = site.run(changed).ending
    assert (ending.type, ending.detail, ending.changed) == (
        "tampered",
        "Changed since the request: the code.",
        ["code"],
    )


def test_run_that_bound_nothing_is_not_ended_by_a_door_that_binds_something(site):
    site.scope(executor="caller", command=None)
    execute.claim_as_caller(site.app, run := approved(site), leased=False, door=door("any")).worker.release()
    assert site.state(run) == "running"
