"""`signatures`: what is remembered as added by each person's mail system."""

from typing import Annotated

import typer

from gateway.app import App
from gateway.cli.common import ConfigOption, JsonOption, say, say_json
from gateway.core.errors import ConfigError, NotFound
from gateway.core.settings import Settings
from gateway.core.text import one_line
from gateway.store.signatures import Signatures


def signatures(
    person: Annotated[str | None, typer.Argument(metavar="[PERSON]", help="A name or an address.")] = None,
    forget: Annotated[bool, typer.Option("--forget", help="Forget this person's lines. They are asked again.")] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the lines that are ignored in each person's replies, or forget them."""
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
