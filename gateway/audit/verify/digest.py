"""Each digest that listed the run: the list in the log, against its hash and against the mail that was sent."""

from gateway.audit.verify.folder import Evidence
from gateway.audit.verify.report import Report
from gateway.core import listings, tokens
from gateway.core.eml import texts
from gateway.core.events import Listed
from gateway.core.headers import Headers
from gateway.core.plan import SHORT_HASH
from gateway.core.proof import proofs_in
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
        elif not _is_whole(listed, number, run.terms.plan_hash):
            report.problems.append(f"The list at events.jsonl line {listed.seq} is not the one that its hash covers.")


def _lists(raw: bytes, listed: Listed, number: int, plan_hash: str) -> bool:
    tag, line = (
        subject_tag(Headers(raw).subject),
        f"{number}. {listings.items_of(listed)[number - 1].run_id}: {plan_hash}",
    )
    is_bound = (tokens.fingerprint(tag.token or ""), tag.plan_hash) == (listed.token_sha256, listed.digest[:SHORT_HASH])
    lines = [f"{at}. {one.run_id}: {one.plan_hash}" for at, one in enumerate(proofs_in(raw), 1)]
    is_listed = line in lines if lines else any(line in text for text in texts(raw))  # Older mails have a footer.
    return is_bound and is_listed and _is_whole(listed, number, plan_hash)


def _is_whole(listed: Listed, number: int, plan_hash: str) -> bool:
    """Whether the list's hash covers this plan at this number."""
    is_there = listings.items_of(listed)[number - 1].plan_hash == plan_hash
    return is_there and listings.list_hash(listed.token_sha256, listed.items) == listed.digest
