"""The plan against its hash, its files, the log's copy of its terms, and the request that people were sent."""

import json
from collections.abc import Iterator

from gateway.audit.verify.folder import Evidence
from gateway.audit.verify.report import Report
from gateway.core import tokens
from gateway.core.eml import texts
from gateway.core.headers import Headers
from gateway.core.jsontext import Json
from gateway.core.plan import SHORT_HASH, Terms, plan_hash
from gateway.core.proof import proofs_in
from gateway.core.run import Run
from gateway.mail.citation import subject_tag
from gateway.store.folder import PLAN


def plan_is_as_frozen(evidence: Evidence, report: Report) -> None:
    run = evidence.run
    if PLAN not in run.files:
        report.problems.append(f"{PLAN} was never stored, by the log.")
    elif PLAN in evidence.contents:
        faults = list(_plan_faults(run, json.loads(evidence.contents[PLAN])))
        report.problems += faults
        if not faults:
            report.proved.append(f"{PLAN} has the hash {run.terms.plan_hash}, which covers its files too.")


def _plan_faults(run: Run, document: Json) -> Iterator[str]:
    if plan_hash(document) != document["plan_hash"]:
        yield f"{PLAN} does not have the hash that it states."
    terms = Terms.model_validate(document)
    for name, value in terms:
        if value != getattr(run.terms, name):
            yield f"{PLAN} and events.jsonl line 1 disagree about {name}."
    if tokens.fingerprint(document["reply_token"]) != run.token_fingerprint:
        yield f"{PLAN} has another reply token than the one that events.jsonl line 1 froze."
    listed = {f"files/{file.name}": file.sha256 for file in terms.files}
    for path in sorted({*listed, *(path for path in run.files if path.startswith("files/"))}):
        if listed.get(path) != run.files.get(path):
            yield f"{path} is not the file that {PLAN} froze."


def request_names_the_plan(evidence: Evidence, report: Report) -> None:
    run = evidence.run
    requests = [notice.file for notice in run.notices.values() if notice.kind in ("request", "escalation")]
    if "mailed" in run.last and not any(requests):
        report.problems.append(f"events.jsonl line {run.last['mailed'].seq} says mailed, but no request is stored.")
    for file in filter(None, requests):
        if file not in run.files:
            report.problems.append(f"{file} is named in the log, but was never stored.")
        elif file in evidence.contents and _names_the_plan(run, evidence.contents[file]):
            report.proved.append(f"{file} asks about this plan: it carries its hash and token.")
        elif file in evidence.contents:
            report.problems.append(f"{file} does not carry this plan's hash and token: it asked about another plan.")


def _names_the_plan(run: Run, raw: bytes) -> bool:
    tag, whole = subject_tag(Headers(raw).subject), run.terms.plan_hash
    in_subject = tag.plan_hash == whole[:SHORT_HASH] and tokens.fingerprint(tag.token or "") == run.token_fingerprint
    named = [proof.plan_hash for proof in proofs_in(raw)] or texts(raw, limit=len(raw))  # Older mails have a footer.
    return in_subject and any(whole in text for text in named)
