"""Each reply that counted, against the stored mail: who wrote it, about which plan, saying what, signed by whom."""

import re
from functools import partial

from gateway.audit.verify import chat
from gateway.audit.verify.folder import Evidence
from gateway.audit.verify.report import Report
from gateway.channels.digests.reply import choices_in
from gateway.channels.mail.match import cite
from gateway.channels.providers import CHAT_PROVIDERS
from gateway.core import events, listings, tokens
from gateway.core.additions import MailReading, additions_in
from gateway.core.audience import APART, headers_file
from gateway.core.checks import Code
from gateway.core.eml import texts
from gateway.core.headers import Headers
from gateway.core.plan import SHORT_HASH
from gateway.core.reply import Citation
from gateway.core.run import Run
from gateway.core.text import one_line
from gateway.core.verdict import Verdict
from gateway.mail import citation
from gateway.mail.auth import verify_dkim
from gateway.replies import load_vocabulary, read_reply


def replies_are_as_recorded(evidence: Evidence, report: Report) -> None:
    run = evidence.run
    for before, event in evidence.history():
        if not isinstance(event, events.ReplyAccepted):
            continue
        file, channel = event.file, event.channel
        if file not in run.files:
            report.problems.append(f"{file} is named at events.jsonl line {event.seq}, but was never stored.")
        elif file not in evidence.contents:
            if file.startswith(APART) and file.endswith(".eml") and event.verdict == Verdict.APPROVE:
                _check_headers(evidence, before, event, report)
            elif file.startswith(APART):
                report.unproved.append(f"All about {file}, which is kept outside the runs, and is not in this copy.")
        elif channel == "mail" or file.endswith(".eml"):
            _check_mail(evidence, before, event, report)
        elif channel in CHAT_PROVIDERS:
            chat.check_message(CHAT_PROVIDERS[channel], before, event, evidence.contents[file], report)
        else:
            report.unproved.append(f"All about {file}: this version does not know the channel {channel}.")
        if not file.endswith(".eml") and event.verdict == Verdict.APPROVE:
            _note_weakness(event, report)
    judged = {*run.unjudged, *(event.file for event in run.replies)}
    for file in run.files:
        if file.startswith(("mail/", APART)) and "-reply." in file and file not in judged:
            report.problems.append(f"{file} is a reply of which the log does not say what became.")


def _note_weakness(yes: events.ReplyAccepted, report: Report) -> None:
    if yes.authentication["method"] == "unchecked":
        report.weak["not authenticated"] = f"The yes in {yes.file} was never authenticated."
    else:
        report.weak["not checkable"] = f"The yes in {yes.file} bears no signature that can be checked again."


def _check_mail(evidence: Evidence, run: Run, event: events.ReplyAccepted, report: Report) -> None:
    """Check an accepted reply against its stored mail. `run` is as it stood when the reply was judged."""
    file, sender = event.file, event.sender
    raw = evidence.contents[file]
    headers = Headers(raw)
    cited = cite(run, headers, raw)
    if headers.sender != sender:
        report.problems.append(f"{file} is from {headers.sender or 'no one address'}, but the log says {sender}.")
    elif cited.digest != event.digest or not _cites(run, cited) or _quotes_another_hash(run, raw):
        report.problems.append(f"{file} does not answer this plan: it names another token or hash, or none.")
    elif event.verdict == Verdict.APPROVE:
        _check_approval(evidence, run, event, cited, report)
    else:
        report.unproved.append(f"That {file}, which is not a yes, came from {sender}.")


def _check_headers(evidence: Evidence, run: Run, event: events.ReplyAccepted, report: Report) -> None:
    """Check a yes to a digest by its signed headers alone. Its body shows other plans, and is not in this copy."""
    file, sender, listed = headers_file(event.file), event.sender, listings.listing(run, event.digest)
    chosen = next((one for one in evidence.run.of_type(events.Chosen) if one.file == event.file), None)
    if not (listed and chosen and (raw := evidence.contents.get(file))):
        report.problems.append(f"{event.file} is recorded as a yes, and neither it nor its headers are here.")
        return
    cited, number = cite(run, headers := Headers(raw), raw), listings.number_of(run, listed)
    if headers.sender != sender or cited.digest != event.digest or not _cites(run, cited):
        report.problems.append(f"{file} is not from {sender}, or does not answer a digest of this plan.")
    elif cited.in_part or cited.is_closed or number not in chosen.approve:
        report.problems.append(f"{event.file} is recorded as a yes, but it cannot have approved number {number}.")
    elif key_names := _check_signature(evidence, event, cited, report, headers_only=True):
        names = "names a list that has this plan's hash" if cited.tied_by == "subject" else "answers the digest's mail"
        report.proved.append(f"{file} from {sender} bears its domain's DKIM signature, and {names}.")
        report.unproved += [
            f"That the reply chose number {number}. Its body shows other plans, so only the runs folder has it.",
            f"That the saved key is the one that was published at {key_names}; DNS may still tell.",
        ]
    else:
        _note_weakness(event, report)


def _cites(run: Run, cited: Citation) -> bool:
    token = cited.answers_us if cited.token is None else tokens.fingerprint(cited.token) == run.token_fingerprint
    digits = cited.plan_hash or ""
    return token and run.terms.plan_hash.startswith(digits) and (cited.answers_us or len(digits) >= SHORT_HASH)


def _quotes_another_hash(run: Run, raw: bytes) -> bool:
    """Whether the reply quotes a request's footer with another plan hash. The footer binds even a cut subject."""
    older = re.compile(rf"{re.escape(run.id)}\D{{1,40}}?\b([0-9a-f]{{64}})\b")
    quoted = {found for text in texts(raw) for found in older.findall(text)}
    tags = (tag for text in texts(raw) for tag in citation.FOOTER.findall(text))
    quoted |= {digits for token, digits in tags if tokens.fingerprint(token) == run.token_fingerprint}
    return bool(quoted) and not any(map(run.terms.plan_hash.startswith, quoted))


def _check_approval(evidence: Evidence, run: Run, event: events.ReplyAccepted, cited: Citation, report: Report) -> None:
    file, sender = event.file, event.sender
    reading = _read_again(evidence, run, event)
    words = f'"{one_line(reading.words, 200)}"'
    # An upgrade, or phrases that the operator added, can move a reply between a yes and doubt, or a cue for changes.
    # Neither turns a plain no, or the button's own text, into a yes.
    if cited.in_part or cited.is_closed:
        report.problems.append(
            f"{file} is recorded as a yes, but it answers a digest that did not show the plan whole, or was closed."
        )
    elif reading.verdict is Verdict.REJECT or reading.reason in ("changes_button", Code.NOT_NAMED):
        report.problems.append(f"{file} is recorded as a yes, but it says {words}.")
    elif reading.verdict is not Verdict.APPROVE:
        report.notes.append(
            f"{file} counted as a yes, but without the operator's vocabulary this version reads it as "
            f"{reading.verdict} ({reading.reason}). Read it yourself: {words}."
        )
        report.unproved.append(f"That {file} means yes.")
    if reading.ignored:
        lines = one_line(" / ".join(line.text for line in reading.ignored), 500)
        report.unproved.append(f'That {sender} had confirmed these lines of {file} as added by their mail: "{lines}".')

    if key_names := _check_signature(evidence, event, cited, report):
        quoted = citation.quoted(evidence.contents[file]).hashes
        whole, in_part = run.terms.plan_hash in quoted, run.terms.plan_hash[:SHORT_HASH] in quoted
        in_part |= cited.tied_by == "subject" and len(cited.plan_hash or "") >= SHORT_HASH
        names = "this plan's hash" if whole else f"the first {SHORT_HASH} digits of this plan's hash"
        names = "a digest that lists this plan's hash" if cited.digest and not whole else names
        about = f", and names {names}" if whole or in_part else ""
        report.proved.append(f"{file} from {sender} bears its domain's DKIM signature, says {words}{about}.")
        report.unproved.append(f"That the saved key is the one that was published at {key_names}; DNS may still tell.")
        if not about:
            report.unproved.append(f"That {file} is about this plan: it names the request mail, but not the hash.")
    else:
        _note_weakness(event, report)


def _read_again(evidence: Evidence, run: Run, event: events.ReplyAccepted) -> MailReading:
    sent = [evidence.contents.get(file, b"") for file in listings.own_mails(run)]
    raw, vocabulary = evidence.contents[event.file], load_vocabulary(yes_phrases=run.terms.policy.yes_phrases)
    noted = events.Additions.about(event, evidence.run.events)
    if listed := listings.listing(run, event.digest):
        choices = choices_in(raw, run, listed, evidence.contents.get, additions_in(noted.ignored if noted else ()))
        return MailReading(**vars(choices.reading(listings.number_of(run, listed))))
    if noted:
        return read_reply(raw, sent, vocabulary, additions_in(noted.ignored))
    # A log of format 1 may note nothing. What was ignored is then what also ended the person's other replies.
    own = [reply for reply in run.replies if reply.sender == event.sender and event.reading == "yes_known_signature"]
    known = [line for reply in own for line in read_reply(evidence.contents.get(reply.file, b""), sent).unknown]
    return read_reply(raw, sent, vocabulary, known)


def _check_signature(
    evidence: Evidence, event: events.ReplyAccepted, cited: Citation, report: Report, *, headers_only: bool = False
) -> str | None:
    """The DNS names of the saved keys, if the signature holds by them."""
    file, sender, method = event.file, event.sender, event.authentication["method"]
    saved = next((keys for keys in evidence.run.of_type(events.DkimKeys) if keys.file == file), None)
    keys = saved.keys if saved else {}
    raw = evidence.contents[headers_file(file) if headers_only else file]
    check = partial(verify_dkim, raw, sender, tied_by=cited.tied_by, at=event.at, headers_only=headers_only)
    found = check(keys.get)
    if found.passed:
        alone = (name for name in keys if len(keys) == 1 or check({name: keys[name]}.get).passed)
        for name in (used := [*alone] or [*keys]):
            tags = dict(tag.partition("=")[::2] for tag in "".join(keys[name].split()).split(";"))
            known = report.dkim_keys.setdefault(name.lower().rstrip("."), [])
            known[:] = sorted({*known, tags.get("p", "")})
        return ", ".join(used)
    # A server may break a signature on the way in, as by adding a banner. One that held on receipt must still hold.
    if saved and (saved.verified or method == "dkim"):
        report.problems.append(f"{file} was altered: its DKIM signature held on receipt, and fails now. {found.detail}")
    else:
        cause = "Its DKIM key is not saved yet." if event.signed and not saved else found.detail
        report.unproved.append(f"That {file} came from {sender}, as the gateway found by `{method}`. {cause}")
    return None
