"""When two proposals are the same: the digests that a run is known by, and how a new proposal compares with a run."""

from dataclasses import dataclass, replace
from typing import Self

from gateway.core import jsontext
from gateway.core.jsontext import Json
from gateway.core.proposal import Proposal
from gateway.core.run import Run
from gateway.flow import withheld


@dataclass(frozen=True)
class Identity:
    """A draft's digests. The first four are stored in its `frozen` event."""

    effect: str  # Of what would happen: the scope, the payload with its defaults, and the files.
    unfilled: str | None  # The same without the defaults, if any were filled in.
    proposal: str  # Of all that was proposed, and by whom. It has no defaults, so editing one leaves a retry the same.
    key: str | None
    proposer: str
    details: list[object]  # What `proposal` covers besides the proposer and the effect.
    unmasked_effect: str  # Formats 1 and 2 stored these two, which are of the proposal with its secrets.
    unmasked_proposal: str

    @classmethod
    def of(cls, given: Proposal, masked: Proposal, defaults: Json, contents: object, proposer: str) -> Self:
        """`given` is the proposal as it came. `masked` has its `defaults` and no secrets. `contents` is its files."""

        def effect_of(payload: Json) -> str:
            return jsontext.digest([given.decision_scope, payload, contents])

        sent = effect_of({key: value for key, value in masked.payload.items() if key not in defaults})
        unmasked = effect_of(given.payload)
        return cls(
            effect=effect_of(masked.payload),
            unfilled=sent if defaults else None,
            proposal=jsontext.digest([proposer, sent, _details(masked)]),
            key=withheld.key_digest(proposer, given.decision_scope, masked.key) if masked.key else None,
            proposer=proposer,
            details=_details(masked),
            unmasked_effect=unmasked,
            unmasked_proposal=jsontext.digest([proposer, unmasked, _details(given)]),
        )

    @property
    def proposals(self) -> tuple[str, ...]:
        """The digests under which the index may have a run that was proposed in the very same words."""
        return tuple(dict.fromkeys([self.proposal, self.unmasked_proposal]))

    def is_same_effect(self, run: Run) -> bool:
        """Whether this is the run's content: as it was sent, whatever the defaults are now, or as it was filled in."""
        sent = self.unfilled or self.effect
        return run.frozen.effect_sha256 in (self.effect, sent, self.unmasked_effect) or _sent(run) == sent

    def is_same_proposal(self, run: Run) -> bool:
        """Whether this is a retry of the run's proposal. Either of the two may spell out a default."""
        respelt = jsontext.digest([self.proposer, _sent(run), self.details])
        stored = run.frozen.proposal_sha256
        return stored in self.proposals or (stored == respelt and self.is_same_effect(run))

    def following(self, run: Run) -> Self:
        """This identity for a version of the run that the gateway makes, so that the agent's retry finds that one."""
        unfilled = run.frozen.unfilled_sha256 if self.is_same_effect(run) else None
        return replace(self, proposal=run.frozen.proposal_sha256, unfilled=unfilled or self.unfilled)


def _sent(run: Run) -> str:
    """The digest of the run's effect as it was proposed, before any default was filled in."""
    return run.frozen.unfilled_sha256 or run.frozen.effect_sha256


def _details(proposal: Proposal) -> list[object]:
    lifetime = proposal.expires_in.total_seconds() if proposal.expires_in else None
    details = [proposal.summary, proposal.risks, lifetime, proposal.allow_duplicate, proposal.revises, proposal.key]
    return [*details, *sorted(proposal.additions().items())]
