"""The Python API: propose, wait, claim and cancel, on this machine or through GATEWAY_URL."""

import asyncio
import copy
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, Unpack

from gateway.client.claim import Claim, Claimant, Errors
from gateway.client.connect import connect
from gateway.client.endings import Snapshot, done, run_from
from gateway.client.intake import read_files, with_environment
from gateway.client.waiting import APPROVED_OR_BEYOND, Until, Waiter
from gateway.core.errors import ProposalError
from gateway.core.proposal import Files, Options, Proposal, make_proposal

log = logging.getLogger(__name__)

_Values = Mapping[str, Any]


class _Options(Options, total=False):
    revises: Snapshot | str | None


class Gateway:
    """One gateway: the one in `config`, the one at `url`, or else the one that the command would use.

    Threads and coroutines may share it. Timeouts are in seconds.
    """

    def __init__(self, config: Path | str | None = None, *, url: str | None = None, api_key: str | None = None) -> None:
        self._backend = connect(config, url, api_key)

    def propose(
        self,
        decision_scope: str | _Values | None = None,
        summary: str | None = None,
        payload: _Values | None = None,
        **options: Unpack[_Options],
    ) -> Snapshot:
        """Freeze a proposal and mail it. It may also be given whole, as a dict in the first place.

        `files` are paths, or names with their bytes. If the proposal already has a run, that one is returned.
        """
        return self._send(*_gather(decision_scope, summary, payload, options))

    def status(self, run: Snapshot | str) -> Snapshot:
        """The run as it stands, whatever its state."""
        return run_from(self._backend.status(_id(run)))

    def find(self, decision_scope: str, key: str) -> Snapshot | None:
        """The latest run that was proposed with this key."""
        return next(map(run_from, self._backend.find(decision_scope, key)), None)

    def wait(self, run: Snapshot | str, timeout: float | None = None, *, until: Until = "done") -> Snapshot:
        """The run, once it is done. Raises a kind of NotDone at any other ending, and StillOpen at the timeout.

        With `until="approved"` it returns at the approval. That can still be withdrawn: act only on a `claim`.
        """
        return _reached(Waiter(self._backend, _id(run), timeout, until=until).wait(), until)

    def claim(self, run: Snapshot | str, timeout: float | None = None, *, failed_on: Errors = ()) -> Claim:
        """Wait for a `caller` run's approval, and take the one right to carry it out. Use it in a `with`.

        Raises as `wait` does, and AlreadyDone if it has been carried out.
        """
        return Claimant(self._backend, _id(run), timeout, failed_on).take()

    def cancel(self, run: Snapshot | str, reason: str = "") -> Snapshot:
        """Withdraw a run. Raises WrongState if it has started or ended."""
        return run_from(self._backend.cancel(_id(run), reason))

    async def propose_async(
        self,
        decision_scope: str | _Values | None = None,
        summary: str | None = None,
        payload: _Values | None = None,
        **options: Unpack[_Options],
    ) -> Snapshot:
        return await asyncio.to_thread(self._send, *_gather(decision_scope, summary, payload, options))

    async def status_async(self, run: Snapshot | str) -> Snapshot:
        return await asyncio.to_thread(self.status, run)

    async def find_async(self, decision_scope: str, key: str) -> Snapshot | None:
        return await asyncio.to_thread(self.find, decision_scope, key)

    async def wait_async(self, run: Snapshot | str, timeout: float | None = None, *, until: Until = "done") -> Snapshot:
        return _reached(await Waiter(self._backend, _id(run), timeout, until=until).wait_async(), until)

    async def claim_async(self, run: Snapshot | str, timeout: float | None = None, *, failed_on: Errors = ()) -> Claim:
        return await Claimant(self._backend, _id(run), timeout, failed_on).take_async()

    async def cancel_async(self, run: Snapshot | str, reason: str = "") -> Snapshot:
        return await asyncio.to_thread(self.cancel, run, reason)

    def close(self) -> None:
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.to_thread(self.close)

    def _send(self, proposal: Proposal, contents: Files) -> Snapshot:
        status = self._backend.propose(proposal, contents or read_files(proposal.files))
        if status["warning"]:
            log.warning("%s", status["warning"])
        return run_from(status)


def propose(
    decision_scope: str | _Values | None = None,
    summary: str | None = None,
    payload: _Values | None = None,
    **options: Unpack[_Options],
) -> Snapshot:
    """`Gateway().propose`."""
    with Gateway() as gateway:
        return gateway.propose(decision_scope, summary, payload, **options)


def wait(run: Snapshot | str, timeout: float | None = None, *, until: Until = "done") -> Snapshot:
    """`Gateway().wait`."""
    with Gateway() as gateway:
        return gateway.wait(run, timeout, until=until)


async def propose_async(
    decision_scope: str | _Values | None = None,
    summary: str | None = None,
    payload: _Values | None = None,
    **options: Unpack[_Options],
) -> Snapshot:
    """`Gateway().propose_async`."""
    async with Gateway() as gateway:
        return await gateway.propose_async(decision_scope, summary, payload, **options)


async def wait_async(run: Snapshot | str, timeout: float | None = None, *, until: Until = "done") -> Snapshot:
    """`Gateway().wait_async`."""
    async with Gateway() as gateway:
        return await gateway.wait_async(run, timeout, until=until)


def _reached(status: _Values, until: Until) -> Snapshot:
    return run_from(status) if until == "approved" and status["state"] in APPROVED_OR_BEYOND else done(status)


def _id(run: Snapshot | str) -> str:
    return run.run_id if isinstance(run, Snapshot) else run


def _gather(
    first: str | _Values | None, summary: str | None, payload: _Values | None, options: _Options
) -> tuple[Proposal, Files]:
    """A proposal that no later change to the arguments can reach, and any files that were given as bytes."""
    fields: dict[str, Any] = dict(first) if isinstance(first, Mapping) else {"decision_scope": first}
    fields |= {name: value for name, value in {"summary": summary, "payload": payload}.items() if value is not None}
    fields |= options
    if isinstance(fields.get("payload"), Mapping):
        fields["payload"] = dict(fields["payload"])
    if isinstance(fields.get("revises"), Snapshot):
        fields["revises"] = fields["revises"].run_id
    files, contents = fields.get("files"), {}
    if isinstance(files, Mapping):
        fields["files"], contents = list(files), dict(files)
        if not all(isinstance(content, bytes) for content in contents.values()):
            raise ProposalError("The proposal was refused: `files` is a list of paths, or maps each name to bytes.")
    elif isinstance(files, list | tuple):
        fields["files"] = [os.fspath(path) if isinstance(path, os.PathLike) else path for path in files]
    return with_environment(copy.deepcopy(make_proposal(fields))), contents
