"""Where in a mailbox a reply can be."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from imapclient import IMAPClient

from gateway.core.errors import ConfigError
from gateway.mail.ports import ASIDE, NOTES

Listing = Sequence[tuple[Sequence[bytes], bytes, str]]  # Each folder's flags, delimiter and name.

RECORD_FOLDER = "Approval gateway record"

_NAMES = {
    f"\\{use}".encode(): {name.lower() for name in names}
    for use, names in tomllib.loads(Path(__file__).with_name("folder_names.toml").read_text(encoding="utf-8")).items()
}
_TOP = re.compile(r"^(inbox[./]|\[gmail\]/)")  # Where some servers keep every folder.


@dataclass(frozen=True)
class Folder:
    name: str
    labels: frozenset[str] = frozenset()
    is_main: bool = False


def folders(client: IMAPClient, further: Sequence[str] = (), *, everywhere: bool = False) -> list[Folder]:
    """The folders to read, the main one first. Gmail's All Mail has everything but spam and trash."""
    listing = client.list_folders()
    everything = special_folder(listing, b"\\All") if client.has_capability("X-GM-EXT-1") else None
    found = [Folder(everything or "INBOX", frozenset(() if everything else {"INBOX"}), is_main=True)]
    found += [Folder(name, frozenset({"SPAM"})) for name in _special_folders(listing, b"\\Junk")]
    found += [] if everything else [Folder(name) for name in _special_folders(listing, b"\\Archive")]
    notes = [name for _, name in _selectable(listing) if name.endswith(RECORD_FOLDER)]
    found += [] if everything else [Folder(name, frozenset({NOTES})) for name in notes]
    for name in further:
        if not any(name == listed for _, _, listed in listing):
            raise ConfigError(f"The mailbox has no folder {name!r}. Check mailbox.folders.")
        if all(name != folder.name for folder in found):
            found.append(Folder(name))
    if everywhere:
        # What is in Sent was also delivered, and only that copy can prove its sender.
        unsent = [name for use in (b"\\Sent", b"\\Drafts") for name in _special_folders(listing, use)]
        taken = {name.lower() for name in (*unsent, *(folder.name for folder in found))}
        rest = _special_folders(listing, b"\\Trash") if everything else [name for _, name in _selectable(listing)]
        found += [Folder(name, frozenset({ASIDE})) for name in rest if name.lower() not in taken]
    return found


def record_folder(client: IMAPClient) -> str:
    """The name of the folder for the record's entries, which is made on first use."""
    if found := [name for _, name in _selectable(client.list_folders()) if name.endswith(RECORD_FOLDER)]:
        return found[0]
    personal = client.namespace().personal if client.has_capability("NAMESPACE") else None
    client.create_folder(name := (personal[0][0] if personal else "") + RECORD_FOLDER)  # Some keep all under "INBOX.".
    return name


def special_folder(listing: Listing, use: bytes) -> str | None:
    return next(iter(_special_folders(listing, use)), None)


def _special_folders(listing: Listing, use: bytes) -> list[str]:
    """The folders for a use: by RFC 6154 attribute, since names are translated, and then by their usual names."""
    real = _selectable(listing)
    named = [name for _, name in real if _TOP.sub("", name.lower()) in _NAMES.get(use, ())]
    return list(dict.fromkeys([name for flags, name in real if use in flags] + named))


def _selectable(listing: Listing) -> list[tuple[Sequence[bytes], str]]:
    absent = {b"\\noselect", b"\\nonexistent"}
    return [(flags, name) for flags, _, name in listing if absent.isdisjoint(flag.lower() for flag in flags)]
