"""Which folders of an IMAP mailbox have new mail, in one round trip however many they are."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from imapclient import imap_utf7
from imapclient.exceptions import IMAPClientError
from imapclient.response_parser import parse_response

from gateway.core.errors import Unavailable
from gateway.core.settings.mailbox import MailboxSettings
from gateway.mail.imap_connection import Connection
from gateway.mail.imap_folders import Folder, Layout, Listing, own_prefix
from gateway.mail.imap_pipeline import Step, StepResult, pipeline

_LIST = b'LIST "" "*"'
_FACTS = b"(UIDVALIDITY UIDNEXT)"


@dataclass(frozen=True)
class Survey:
    folders: list[Folder]  # Those to read, the main one first.
    ends: dict[str, list[int]]  # UIDVALIDITY and highest UID, of each folder for which the server told both.
    main: StepResult  # To the step for the main folder.


class Surveyor:
    """Lists the folders, and asks for the highest UID of those that it saw last time. A new one is not in `ends`."""

    def __init__(self, settings: MailboxSettings, connection: Connection) -> None:
        self._settings, self._connection = settings, connection
        self._layout: Layout | None = None
        self._spelling: dict[str, bytes] = {}  # The server's own, since not every server keeps to modified UTF-7.
        self._prefix: str | None = None
        self._opened: Folder | None = None
        self._quiet: StepResult | None = None  # That of the main folder, while it has stayed open with no news.
        self._has_list_status = True  # Until the server refuses it.
        self.cost = 1  # The commands that the last survey of every folder took.

    @property
    def layout(self) -> Layout:
        return self._layout or self.list_again()

    def _asks_each_folder(self) -> bool:
        """Whether a survey takes a command for each folder. Of Gmail's, we read too few to ask about them all."""
        return self.layout.has_all_mail or not (self._has_list_status and self._connection.can("LIST-STATUS"))

    def list_again(self) -> Layout:
        (answer,) = pipeline(self._connection, [(_LIST,)])
        if answer.error:
            raise self._connection.refusal(answer.error)
        return self._learn([answer])

    def quoted(self, name: str) -> bytes:
        spelt = self._spelling.get(name) or imap_utf7.encode(name)
        return b'"%b"' % spelt.replace(b"\\", b"\\\\").replace(b'"', b'\\"')

    def within(self, folder: Folder, *commands: bytes) -> Step:
        """A step that opens the folder afresh, read-only. One that stayed open would not show its newest mail."""
        self._opened, self._quiet = folder, None
        return b"EXAMINE " + self.quoted(folder.name), *commands

    def expect_mail(self) -> None:
        self._quiet = None

    def survey(self, search: Callable[[Folder], bytes], *, everywhere: bool) -> Survey:
        """`search` gives the command that finds the main folder's new mail."""
        main, *others = self.layout.folders(everywhere=everywhere)
        # RFC 3501 section 6.3.10: STATUS is not for the folder that is open.
        leave = [] if self._opened in (None, main) else [self.within(main)]
        if asks_each := self._asks_each_folder():
            steps = [(_LIST,), *((b"STATUS %b %b" % (self.quoted(one.name), _FACTS),) for one in others)]
        else:  # RFC 5819. A LIST with options shows the marks of special folders only on request.
            marks = b"SPECIAL-USE " * self._connection.can("SPECIAL-USE")
            steps = [(b"%b RETURN (%bSTATUS %b)" % (_LIST, marks, _FACTS),)]
        self.cost = len(steps) if everywhere else self.cost
        # The main folder last: its news is the freshest.
        # Opening a large folder is slow, so a routine look leaves it open. The one before a start never does.
        quiet = None if everywhere else self._quiet
        last = (b"NOOP", search(main)) if quiet else self.within(main, search(main))
        answers = list(pipeline(self._connection, [*leave, *steps, last]))
        if quiet and (answers[-1].error or any("EXISTS" in answer.data for answer in answers)):
            self.expect_mail()
            return self.survey(search, everywhere=everywhere)
        if error := answers[len(leave)].error:
            if asks_each:
                raise self._connection.refusal(error)
            self._has_list_status = False
            return self.survey(search, everywhere=everywhere)
        folders = self._learn(answers).folders(everywhere=everywhere)
        self.layout.check()
        if folders[0] != main:
            self.expect_mail()
            return self.survey(search, everywhere=everywhere)
        found = (
            replace(quiet, data=quiet.data | {"SEARCH": answers[-1].data.get("SEARCH", [])}) if quiet else answers[-1]
        )
        self._quiet = found if found.number("UIDNEXT") and not found.error else None
        return Survey(folders, dict(_ends(answers)), found)

    def _learn(self, answers: Sequence[StepResult]) -> Layout:
        try:
            lines = map(_parse, _responses(answers, "LIST"))
            found = [(flags, delimiter, _spelt(name)) for flags, delimiter, name, *_ in lines]
            listing: Listing = [(flags, delimiter, _decoded(name)) for flags, delimiter, name in found]
        except (IMAPClientError, ValueError) as error:
            raise Unavailable(f"The IMAP server's list of folders cannot be read: {error}.") from None
        self._spelling = {_decoded(name): name for _, _, name in found if not {*name} & {*b"\r\n\0"}}
        if not self._layout or listing != self._layout.listing:
            with self._connection.use() as client:
                self._prefix = own_prefix(client) if self._prefix is None else self._prefix
                self._layout = Layout(self._settings, client, listing, self._prefix)
        return self._layout


def _ends(answers: Sequence[StepResult]) -> Iterator[tuple[str, list[int]]]:
    for response in _responses(answers, "STATUS"):
        with suppress(IMAPClientError, ValueError, KeyError, TypeError):  # NetEase tells no UIDNEXT.
            name, items = _parse(response)
            facts = dict(zip(items[::2], items[1::2], strict=True))
            yield _decoded(_spelt(name)), [facts[b"UIDVALIDITY"], facts[b"UIDNEXT"] - 1]


def _responses(answers: Sequence[StepResult], name: str) -> Iterator[tuple[Any, ...]]:
    """Each untagged response of a name. imaplib keeps one that has a literal as a tuple and then the rest."""
    parts = []
    for part in (part for answer in answers for part in answer.data.get(name, ())):
        parts.append(part)
        if not isinstance(part, tuple):
            yield tuple(filter(None, parts))
            parts = []


@lru_cache(maxsize=8192)  # Nearly every line is the same as in the last survey, and the parser is slow.
def _parse(response: tuple[Any, ...]) -> Any:
    return parse_response(list(response))


def _spelt(name: bytes | int | None) -> bytes:
    """A folder's name as it was sent. The parser takes one that looks like a number, or NIL, for that."""
    return name if isinstance(name, bytes) else b"NIL" if name is None else b"%d" % name


@lru_cache(maxsize=8192)
def _decoded(name: bytes) -> str:
    with suppress(UnicodeError):
        return str(imap_utf7.decode(name))
    return name.decode("latin-1")
