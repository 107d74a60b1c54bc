"""Where in a mailbox a reply can be."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from imapclient import IMAPClient

from gateway.core.errors import ConfigError
from gateway.core.settings.mailbox import MailboxSettings
from gateway.mail.ports import ASIDE, NOTES, RECORD_FOLDER

Listing = Sequence[tuple[Sequence[bytes], bytes, str]]  # Each folder's flags, delimiter and name.

_VOCABULARY = tomllib.loads(Path(__file__).with_name("folder_names.toml").read_text(encoding="utf-8"))
_NOT_MAIL = _VOCABULARY.pop("not_mail")
_NAMES = {f"\\{use}".encode(): {name.lower() for name in names} for use, names in _VOCABULARY.items()}
_TOP = re.compile(r"^(inbox[./]|\[gmail\]/)")  # Where some servers keep every folder.


@dataclass(frozen=True)
class Folder:
    name: str
    labels: frozenset[str] = frozenset()
    is_main: bool = False


class Layout:
    """What each of a mailbox's folders is to us."""

    def __init__(self, settings: MailboxSettings, client: IMAPClient, listing: Listing, prefix: str) -> None:
        self.listing, self._further = listing, settings.folders
        everything = special_folder(listing, b"\\All") if client.has_capability("X-GM-EXT-1") else None
        is_exchange = settings.provider == "microsoft" or b"Microsoft Exchange" in (client.welcome or b"")
        self.record_folder = prefix + RECORD_FOLDER  # Not a colleague's, nor one that lies in Trash.
        names = [name for _, name in _selectable(listing)]
        self.has_all_mail, self.has_record_folder = bool(everything), self.record_folder in names

        # Gmail's All Mail has everything but spam and trash.
        usual = [Folder(everything or "INBOX", frozenset(() if everything else {"INBOX"}), is_main=True)]
        usual += [Folder(name, frozenset({"SPAM"})) for name in _special_folders(listing, b"\\Junk")]
        if not everything:
            usual += [Folder(name) for name in _special_folders(listing, b"\\Archive")]
            usual += [Folder(self.record_folder, frozenset({NOTES}))] * self.has_record_folder
        usual += [Folder(name) for name in dict.fromkeys(self._further) if all(name != one.name for one in usual)]
        self._usual = usual

        # What is in Sent was also delivered, and only that copy can prove its sender.
        taken = {name for use in (b"\\Sent", b"\\Drafts") for name in _special_folders(listing, use)}
        taken |= {folder.name for folder in usual} | {name for name in names if name.upper() == "INBOX"}
        taken |= _with_children(listing, [*settings.skip_folders, *(_not_mail(listing) if is_exchange else ())])
        rest = _special_folders(listing, b"\\Trash") if everything else names
        self._aside = [Folder(name, frozenset({ASIDE})) for name in rest if name not in taken]

    def folders(self, *, everywhere: bool = False) -> list[Folder]:
        """The folders to read, the main one first."""
        return self._usual + self._aside * everywhere

    def check(self) -> None:
        for name in {*self._further} - {name for _, _, name in self.listing}:
            raise ConfigError(f"The mailbox has no folder {name!r}. Check mailbox.folders.")


def own_prefix(client: IMAPClient) -> str:
    """How the names of the account's own folders begin. Courier and Cyrus keep them all under "INBOX."."""
    personal = client.namespace().personal if client.has_capability("NAMESPACE") else None
    return str(personal[0][0]) if personal else ""


def special_folder(listing: Listing, use: bytes) -> str | None:
    return next(iter(_special_folders(listing, use)), None)


def _special_folders(listing: Listing, use: bytes) -> list[str]:
    """The folders for a use: by RFC 6154 attribute, since names are translated, and then by their usual names."""
    real = _selectable(listing)
    named = [name for _, name in real if _TOP.sub("", name.lower()) in _NAMES.get(use, ())]
    return list(dict.fromkeys([name for flags, name in real if use in flags] + named))


def _not_mail(listing: Listing) -> list[str]:
    """Exchange's calendar and the like. A name counts only in the mailbox's language: else it is the owner's folder."""
    listed = {name for _, _, name in listing}
    return [name for names in _NOT_MAIL if listed.issuperset(names[:3]) for name in names]


def _with_children(listing: Listing, parents: Sequence[str]) -> set[str]:
    return {
        name
        for _, delimiter, name in listing
        if any(name == one or (delimiter and name.startswith(one + delimiter.decode())) for one in parents)
    }


def _selectable(listing: Listing) -> list[tuple[Sequence[bytes], str]]:
    absent = {b"\\noselect", b"\\nonexistent"}
    return [(flags, name) for flags, _, name in listing if absent.isdisjoint(flag.lower() for flag in flags)]
