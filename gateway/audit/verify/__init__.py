"""`verify`: what a run folder proves by itself, with no config, no network and no write.

SECURITY: the whole folder is untrusted. Its hashes catch damage and careless edits, but whoever can write the folder
can recompute them. Only two things come from outside it: an approver's DKIM signature, and a head from a receipt.
"""

from collections.abc import Sequence
from pathlib import Path

from gateway.audit.conceal import conceal
from gateway.audit.verify import decisions, digest, plan, receipt, replies, sent
from gateway.audit.verify.folder import examine
from gateway.audit.verify.report import Report
from gateway.core.errors import Damaged
from gateway.core.record import RunStep, unaccounted

__all__ = ["Report", "verify_run"]

_CHECKS = (
    plan.plan_is_as_frozen,
    plan.request_names_the_plan,
    digest.digests_list_the_plan,
    decisions.claims_follow_from_replies,
    decisions.result_follows_from_log,
    decisions.gateway_saw_no_tampering,
    replies.replies_are_as_recorded,
    sent.sent_mail_is_the_plan,
    receipt.notices_name_this_log,
)


def verify_run(path: Path | str, heads: Sequence[str] = (), steps: Sequence[RunStep] = ()) -> Report:
    """Check one run folder. `heads` are hashes, kept elsewhere, that its log must contain, as it must `steps`."""
    report = Report(Path(path))
    try:
        evidence = examine(report.path, report)
    except Damaged as error:
        report.problems.append(f"{error}.")
        return report
    except OSError as error:
        report.problems.append(f"{error.filename or path} cannot be read: {error.strerror}.")
        return report
    for check in _CHECKS:
        try:
            check(evidence, report)
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
            report.problems.append(
                f"events.jsonl or plan.json is not as the gateway writes it ({check.__name__}: {error!r})."
            )
    receipt.log_contains(heads, evidence, report)
    if lost := unaccounted(evidence.run, (step.head for step in steps)):
        last = [step for step in steps if step.head in lost][-1]
        report.problems.append(
            f"It was rolled back or rewritten: the record has it as {last.state}, by an event that it lacks."
        )
    for findings in (report.problems, report.notes, report.proved, report.unproved):
        findings[:] = conceal(evidence.run, findings)
    return report
