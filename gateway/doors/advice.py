"""What a model is told of a call that did not run."""

from gateway.client.endings import Snapshot
from gateway.core.states import State

_NEXT = {
    State.REJECTED: "Do not try it another way.",
    State.CHANGES_REQUESTED: "Call the tool again with what they ask for.",
    State.UNKNOWN: "It may have taken effect. Do not repeat it: a person must look.",
    State.RUNNING: "It is being carried out. Do not repeat it.",
    State.DONE: "It was carried out. Do not repeat it.",
    State.FAILED: "It was tried, and failed.",
}


def why_not(run: Snapshot) -> str:
    said = run.words and f'{", ".join(run.decided_by) or "The approver"} wrote: "{run.words}"'
    parts = [f"This call needs a person's approval. Its run {run.run_id} is {run.state}.", run.detail, said]
    return " ".join(filter(None, [*parts, _NEXT.get(run.state, "Nothing ran.")]))
