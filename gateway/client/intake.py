"""What happens on the proposer's side of every door: reading its files, and its environment."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path

from gateway.client.backend import Backend
from gateway.core import limits
from gateway.core.errors import ProposalError
from gateway.core.proposal import Proposal, check_files
from gateway.core.text import one_line


def with_environment(proposal: Proposal) -> Proposal:
    """PLANT_MAIL_IGUAL=1 asks for a duplicate. It is read here, once, so that it is frozen and shown like the rest."""
    return proposal.model_copy(update={"allow_duplicate": True}) if wants_duplicate() else proposal


def wants_duplicate() -> bool:
    return os.environ.get("PLANT_MAIL_IGUAL", "").strip() == "1"


def child_environment(backend: Backend) -> dict[str, str]:
    """This process's environment, without the secrets that would let a child ask, claim or approve."""
    secrets = {*backend.secret_variables, "GATEWAY_API_KEY"}
    return {name: value for name, value in os.environ.items() if name not in secrets}


def read_files(paths: Sequence[str | Path], beside: Path | None = None) -> dict[str, bytes]:
    """Each file under its base name. A relative path is tried in `beside`, then in the current folder."""
    files: dict[str, bytes] = {}
    for given in paths:
        path = Path(os.path.expanduser(given))  # noqa: PTH111 (pathlib raises on "~nobody")
        folders = [] if path.is_absolute() else [beside, Path()] if beside else [Path()]
        try:
            if beside and (beside / path).exists():
                path, folders = beside / path, folders[:1]
            if not stat.S_ISREG(path.stat().st_mode):
                raise ProposalError(f"{one_line(str(given), 200)} is not a regular file. List each file by itself.")
            if path.name in files:
                raise ProposalError(f"Two files are both named {path.name!r}. Rename one.")
            with path.open("rb") as file:
                files[path.name] = file.read(limits.FILES_BYTES + 1)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            places = " or ".join(dict.fromkeys(os.path.realpath(folder) for folder in folders))
            where = one_line(str(given), 200) + (places and f" in {places}")
            raise ProposalError(f"Cannot read the file {where}: {cause}. Check `files`.") from None
        check_files(files)
    return files
