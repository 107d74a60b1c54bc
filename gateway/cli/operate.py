"""What an operator does to a running gateway: `pause`, `resume`, `resolve`, `digest`, `hello` and `signatures`."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

import typer

from gateway.app import App
from gateway.channels.digests.occasions import send_all
from gateway.channels.hello import greet
from gateway.cli.common import ConfigOption, JsonOption, RunArgument, complain, say, say_json
from gateway.cli.runs import print_status
from gateway.client.local import Local, local_user
from gateway.core import limits
from gateway.core.errors import ConfigError, NotFound, Undeliverable
from gateway.core.masking import mask
from gateway.core.run import MAIL
from gateway.core.settings import Settings
from gateway.core.states import State
from gateway.core.text import one_line
from gateway.core.times import stamp
from gateway.flow import manage
from gateway.flow.outbox import send_answers
from gateway.flow.queues import Queues
from gateway.flow.restore import take_stock
from gateway.service.health import health
from gateway.store import pause as brake
from gateway.store.asks import Asks
from gateway.store.hellos import Hellos
from gateway.store.signatures import Signatures

Reason = Annotated[str, typer.Option("--reason", help="Why, for the record. Approvers and agents may see it.")]


def pause(reason: Reason = "", config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Start nothing until `resume`. Replies are still read, and requests still expire."""
    with App(config, even_broken=True) as app:
        standing, is_new = brake.pause(app.store, local_user(), _clean(reason))
        running = [row.run_id for row in app.store.in_state(State.RUNNING)]
    if as_json:
        say_json({"paused": True, "changed": is_new, "running": running})
        return
    say("Paused. Nothing starts until `gateway resume`." if is_new else f"{standing} Nothing has changed.")
    if running:
        say(f"These had already started, and carry on: {' '.join(running)}")


def resume(reason: Reason = "", config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """End a pause. What is approved and has not expired then starts."""
    with App(config) as app:
        take_stock(app)  # Or a pause that a restore had lost would come back after this.
        approved = [row.run_id for row in app.store.in_state(State.APPROVED)]
        was_paused = brake.resume(app.store, local_user(), _clean(reason))
    if as_json:
        say_json({"paused": False, "changed": was_paused, "approved": approved})
        return
    say("Resumed." if was_paused else "The gateway was not paused.")
    if was_paused and approved:
        say(f"These are approved, and can now start: {' '.join(approved)}")


def _clean(reason: str) -> str:
    return one_line(mask(reason), limits.SUMMARY_CHARS)


def digest(config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Mail each approver one numbered list of what waits for them."""
    with App(config) as app:
        sent = send_all(app, stamp(datetime.now(UTC)))
    for trouble in dict.fromkeys(one["trouble"] for one in sent if one["trouble"]):
        complain(f"{trouble} The digest is stored; `gateway serve` or `poll` will mail it.")
    if as_json:
        say_json(sent)
    else:
        say("\n".join(f"{one['to']}: {len(one['run_ids'])} waiting" for one in sent) or "Nothing waits for anyone.")


def hello(
    person: Annotated[
        str | None, typer.Argument(metavar="[PERSON]", help="A name or an address. Default: all who have not answered.")
    ] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Mail an approver how it works. Their reply proves that they can be heard, and teaches their signature."""
    with App(config) as app:
        chosen, hellos = person and _id_of(app.settings, person), Hellos(app.store)
        everyone = {one.id: one for one in app.settings.everyone_asked}
        people = [one for id, one in everyone.items() if (id == chosen if chosen else not hellos.has_heard(id))]
        greeted, dropped = {greet(app, one): one for one in people}, dict[str, str]()
        with app.channels[0].outlet() as outlet:
            trouble = send_answers(app, outlet, Queues(app.backoff, MAIL, backs_off=False), lambda _: True, dropped)
        unsent = {answer.id for answer in Asks(app.store).unsent()}
        is_reading = health(app)["reading"]
    if trouble:
        complain(f"{trouble} The greeting is stored; `gateway serve` or `poll` will mail it.")
    taken = {id: one for id, one in greeted.items() if id not in dropped}
    if as_json:
        say_json([{"person": one.id, "to": one.emails[0]} for one in taken.values()])
    elif taken or not people:
        lines = (f"{'Will write' if id in unsent else 'Wrote'} to {one.emails[0]}" for id, one in taken.items())
        say("\n".join(lines) or "Every approver has answered already.")
    if taken and not is_reading:
        complain("Start `gateway serve`, or no reply is heard.")
    if refused := [
        f"Could not write to {one.emails[0]}. {dropped[id]}" for id, one in greeted.items() if id in dropped
    ]:
        raise Undeliverable("\n".join(refused))


class Resolution(StrEnum):
    done = "done"
    failed = "failed"


def resolve(
    run: RunArgument,
    finding: Annotated[Resolution, typer.Argument(metavar="done|failed", help="Whether the action took effect.")],
    reason: Reason = "",
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Settle an unknown run, once you have checked what happened. It runs nothing."""
    with App(config) as app:
        settled = manage.resolve(app, app.store.resolve(run), State(finding), local_user(), reason)
        print_status(Local(app, local_user()).status(settled.id), as_json)


def signatures(
    person: Annotated[str | None, typer.Argument(metavar="[PERSON]", help="A name or an address.")] = None,
    forget: Annotated[bool, typer.Option("--forget", help="Forget this person's lines. They are asked again.")] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the lines that were learnt from each person's replies, or forget them."""
    if forget and not person:
        raise ConfigError("Say whose lines to forget: `gateway signatures PERSON --forget`.")
    with App(config) as app:
        store = Signatures(app.store)
        people = store.all()
        if person:
            person = person if person in people else _id_of(app.settings, person)
            people = {person: store.of(person)}
            if forget:
                store.forget(person)
    if as_json:
        say_json([{"person": name, **line._asdict()} for name, lines in people.items() for line in lines])
    elif not any(people.values()):
        say(f"Nothing is remembered{f' for {person}' if person else ''}.")
    else:
        for name, lines in people.items():
            say(f"Forgotten for {name}:" if forget else f"{name}:")
            for where, text in lines:
                say(f"  {where:<8}  {one_line(text)}")


def _id_of(settings: Settings, name: str) -> str:
    listed = settings.everyone_asked
    for person in listed:
        if name.lower() in (person.id.lower(), *person.emails):
            return person.id
    raise NotFound(f"{one_line(name, 80)!r} is no approver. Give one of: {', '.join(one.id for one in listed)}.")
