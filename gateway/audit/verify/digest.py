"""Each digest that listed the run: the list in the log, against its hash and against the mail that was sent."""

from gateway.audit.verify.folder import Evidence
from gateway.audit.verify.report import Report
from gateway.core import listings, tokens
from gateway.core.eml import texts
from gateway.core.events import Listed
from gateway.core.headers import Headers
from gateway.core.plan import SHORT_HASH
from gateway.mail.citation import subject_tag


def digests_list_the_plan(evidence: Evidence, report: Report) -> None:
    run = evidence.run
    for listed in run.of_type(Listed):
        number, file = listings.number_of(run, listed), listings.mails_of(run, listed)[0].file or ""
        if file not in run.files:
            report.problems.append(f"events.jsonl line {listed.seq} names a digest that was never stored.")
        elif file in evidence.contents and _lists(evidence.contents[file], listed, number, run.terms.plan_hash):
            report.proved.append(f"{file} lists this plan's hash as number {number}, and its subject covers the list.")
        elif file in evidence.contents:
            report.problems.append(f"{file} does not list this plan as events.jsonl line {listed.seq} says.")


def _lists(raw: bytes, listed: Listed, number: int, plan_hash: str) -> bool:
    tag, item = subject_tag(Headers(raw).subject), listings.items_of(listed)[number - 1]
    digest_hash = listings.list_hash(tokens.fingerprint(tag.token or ""), listed.items)
    is_bound = digest_hash == listed.digest and tag.plan_hash == digest_hash[:SHORT_HASH]
    return (
        is_bound
        and item.plan_hash == plan_hash
        and any(f"{number}. {item.run_id}: {plan_hash}" in t for t in texts(raw))
    )
