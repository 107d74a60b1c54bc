"""Keeping a proposal's secrets out of its run, and giving them back at the claim.

A `caller` plan has a keyed fingerprint in place of each. A door that makes the call itself brings them again. For any
other proposer they wait in `.state/withheld/`. Every other executor needs the very bytes, so its payload stays whole.
"""

import json
from contextlib import suppress
from functools import partial
from pathlib import Path

from gateway.core import jsontext, limits
from gateway.core.jsontext import Json
from gateway.core.masking import Masker, caption, has_fingerprint, mask
from gateway.core.plan import Plan
from gateway.core.proposal import Proposal
from gateway.store import durable
from gateway.store.binding_key import sealed
from gateway.store.runs import Store


def without_secrets(store: Store, proposal: Proposal, proposer: str, *, is_callers: bool) -> Proposal:
    """A proposal as its plan is to keep it."""
    masker = _fingerprinter(store, proposer) if is_callers else Masker()
    payload = masker.value(proposal.payload)
    about = partial(caption, secrets=masker.found)
    fields: Json = {"summary": about(proposal.summary)[: limits.SUMMARY_CHARS]}
    fields["risks"] = tuple(about(risk)[: limits.RISK_CHARS] for risk in proposal.risks)
    if door := proposal.binding:
        fields["binding"] = door.model_copy(update={"shown": {k: mask(v) for k, v in door.shown.items()}})
    return proposal.model_copy(update=fields | ({"payload": payload} if is_callers else {}))


def keep(store: Store, run_id: str, payload: Json) -> None:
    durable.make_folder(_path(store, run_id).parent)
    durable.replace(_path(store, run_id), jsontext.dump(payload))


def forget(store: Store, run_id: str) -> None:
    _path(store, run_id).unlink(missing_ok=True)


def restored(store: Store, plan: Plan, call: Json | None = None) -> tuple[Json, bool]:
    """A plan's payload with its secrets, and whether all were found. Only what was fingerprinted can take its place."""
    if not (wanted := [key for key, value in plan.payload.items() if has_fingerprint(value)]):
        return plan.payload, True
    with suppress(FileNotFoundError, ValueError):
        call = json.loads(durable.read(_path(store, plan.run_id)))
    again = _fingerprinter(store, plan.proposer).value(call := call or {})
    same = (key for key in wanted if jsontext.digest(again.get(key)) == jsontext.digest(plan.payload[key]))
    found = {key: call[key] for key in same}
    return plan.payload | found, len(found) == len(wanted)


def _fingerprinter(store: Store, proposer: str) -> Masker:
    """Each proposer gets other fingerprints, so that none can test a guess at another's secret."""
    return Masker(lambda secret: f"[secret {sealed(store.state, {proposer: secret})[proposer][:12]}]")


def _path(store: Store, run_id: str) -> Path:
    return store.state / "withheld" / run_id
