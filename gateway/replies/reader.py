"""Read the button words, and nothing else, as a decision."""

from collections.abc import Sequence
from email import message_from_bytes

from gateway.core.verdict import Reading, Verdict
from gateway.replies.vocabulary import Vocabulary, load_vocabulary


def read_reply(
    raw: bytes, sent: Sequence[bytes], vocabulary: Vocabulary | None = None, earlier: Sequence[bytes] = ()
) -> Reading:
    mail = message_from_bytes(raw)
    if mail.get_content_type() == "multipart/report":
        return Reading(Verdict.AUTOMATIC, "bounce")
    if mail.get("Auto-Submitted", "no") != "no":
        return Reading(Verdict.AUTOMATIC, "auto_reply")
    if str(mail.get("Subject")).lower().startswith(("fw:", "fwd:", "rv:")):
        return Reading(Verdict.UNCLEAR, "forward")
    body = next((p.get_payload(decode=True) for p in mail.walk() if p.get_content_type() == "text/plain"), b"")
    lines = body.decode(errors="replace").splitlines() if isinstance(body, bytes) else []
    return read_text("\n".join(x for x in lines if not x.startswith(">") and not x.endswith("wrote:")), vocabulary)


def read_text(text: str, vocabulary: Vocabulary | None = None) -> Reading:
    known, words = vocabulary or load_vocabulary(), text.strip()
    key = words.lower().strip(".!")
    if key in known.yes:
        return Reading(Verdict.APPROVE, "yes", words)
    if key in known.no:
        return Reading(Verdict.REJECT, "no", words)
    if key in known.thanks:
        return Reading(Verdict.UNCLEAR, "only_courtesy", words)
    if any(cue in key for cue in known.change):
        return Reading(Verdict.CHANGES, "edit_request", words)
    return Reading(Verdict.UNCLEAR, "unknown_words", words)
