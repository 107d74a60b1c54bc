"""The contacts that a person has made by use: an address that they typed, and then approved a mail to.

Each person has a book of their own. An address that only material or the model named is never entered.
"""

import re
from collections.abc import Iterator, Mapping
from typing import TypedDict

from gateway.assistant.contacts import addresses_in
from gateway.assistant.memory import Known
from gateway.core.settings.scope import Person
from gateway.core.states import State
from gateway.core.text import one_line
from gateway.flow.ports import Context

_NOTE = "contacts"
_MOST = 200  # For one person. The oldest make way.
# Up to three capitalised words just before an address, as in "Juan Pérez <" or "Juan, at ".
_NAME = r"((?:[A-ZÀ-Þ][^\W\d_]{1,30} ?){1,3})[ ,:(<]+(?:(?:a|al|at|es|is) )?"


class Contact(TypedDict):
    name: str  # As they typed it, or else the words of the address.
    first_mail: str  # Its summary, by which the model can tell who is meant.


def book_of(context: Context, person: str, known: list[Known]) -> dict[str, Contact]:
    """The person's book by address, after entering what their earlier tasks have led to."""
    store, listed = context.store, {email for one in context.settings.people.values() for email in one.emails}
    with store.lock(_NOTE):
        books = store.read_note(_NOTE)
        book: dict[str, Contact] = dict(_earned(person, known)) | books.get(person, {})
        if (book := dict(list(book.items())[:_MOST])) != books.get(person, {}):
            store.write_note(_NOTE, books | {person: book})
    return {address: contact for address, contact in book.items() if address not in listed}


def as_people(book: Mapping[str, Contact]) -> dict[str, Person]:
    return {address: Person(emails=(address,), name=contact["name"]) for address, contact in book.items()}


def _earned(person: str, known: list[Known]) -> Iterator[tuple[str, Contact]]:
    """Each address that the person typed and then approved a mail to, with its contact. Newest first."""
    theirs = [one for one in known if one.turn.person == person]
    typed = "\n".join(
        text for one in theirs for text in (one.turn.request, *(each.answer for each in one.task.exchanges))
    )
    for run in (one.run for one in reversed(theirs)):
        if run and run.state is State.DONE and "bounced" not in run.last and (not person or person in run.yeses):
            for address in sorted(addresses_in(typed).intersection(run.frozen.recipients)):
                named = re.search(f"(?<=[^\\n.!?] ){_NAME}(?i:{re.escape(address)})", typed)
                name = named[1].strip() if named else " ".join(re.findall(r"[^\W\d_]+", address.partition("@")[0]))
                yield address, {"name": name.title() or address, "first_mail": one_line(run.terms.summary, 100)}
