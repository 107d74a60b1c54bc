"""Keeping a proposal's secrets out of its run, and giving them back at the claim.

A `caller` plan has a keyed fingerprint in place of each. A door that makes the call itself brings them again. For any
other proposer they wait in `.state/withheld/`. Every other executor needs the very bytes, so its payload stays whole.
"""

import json
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from gateway.core import jsontext, limits
from gateway.core.errors import Damaged
from gateway.core.jsontext import Json
from gateway.core.masking import Masker, caption, has_fingerprint, mask
from gateway.core.plan import Plan
from gateway.core.proposal import Proposal
from gateway.store import durable
from gateway.store.binding_key import sealed
from gateway.store.folder import PLAN, RunFolder
from gateway.store.index.runs_table import Mark
from gateway.store.runs import Store

_HASH = re.compile(r"[0-9a-f]{32}")  # In a key it may be of the arguments, as an adapter's is.


def without_secrets(store: Store, proposal: Proposal, proposer: str, *, is_callers: bool) -> Proposal:
    """A proposal as its plan is to keep it."""
    masker = _fingerprinter(store, proposer) if is_callers else Masker()
    payload = masker.value(proposal.payload)
    about = partial(caption, secrets=masker.found)
    fields: Json = {"summary": about(proposal.summary)[: limits.SUMMARY_CHARS]}
    fields["risks"] = tuple(about(risk)[: limits.RISK_CHARS] for risk in proposal.risks)
    if door := proposal.binding:
        fields["binding"] = door.model_copy(update={"shown": {k: mask(v) for k, v in door.shown.items()}})
    if is_callers and (key := proposal.key):
        is_telling = any(secret in key or _HASH.search(key) for secret in masker.found)
        fields["key"] = kept_key(store, proposer, proposal.decision_scope, key, is_telling=is_telling)
    return proposal.model_copy(update=fields | ({"payload": payload} if is_callers else {}))


def key_digest(proposer: str, scope_name: str, key: str) -> str:
    """How the index knows a key."""
    return jsontext.digest([proposer, scope_name, key])


def kept_key(store: Store, proposer: str, scope_name: str, key: str, *, is_telling: bool = False) -> str:
    """A proposal's key as its plans have it: a keyed hash, if a secret could be read in it or guessed from it."""
    hidden = f"sealed-{store.record.fingerprint(key_digest(proposer, scope_name, key))}"
    used = (one for one in (key, hidden) if store.find(Mark.KEY, key_digest(proposer, scope_name, one), limit=1))
    return next(used, hidden if is_telling else key)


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


def as_given(store: Store, folder: RunFolder) -> Json:
    """A run's payload with those of its secrets that the gateway has, for masking. Empty if its plan cannot be read."""
    with suppress(Damaged, ValueError):
        return restored(store, Plan.model_validate_json(folder.content(PLAN) or b""))[0]
    return {}


def _fingerprinter(store: Store, proposer: str) -> Masker:
    """Each proposer gets other fingerprints, so that none can test a guess at another's secret."""
    return Masker(lambda secret: f"[secret {sealed(store.state, {proposer: secret})[proposer][:12]}]")


def _path(store: Store, run_id: str) -> Path:
    return store.state / "withheld" / run_id
