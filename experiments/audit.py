"""The soak's verdict: what people said and what really happened, against what the gateway promises."""

import email
import re
import time
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator

from experiments.cases import Case
from experiments.services import LOG
from experiments.traffic import Traffic
from gateway.core.run import MAIL, Run
from gateway.store.loose import LooseMessages
from tests.bench import GATEWAY
from tests.site import SOFI, Site

UNFINISHED = "state = 'running' OR coalesce(act_at, tell_at) NOTNULL"
_PRIVATE = re.compile(rb"secret\d+x")
_SETTLED, _OVERDUE = 60, 300  # Seconds since a run's end, and since its proposal.


class _Everything(Container[str]):
    def __contains__(self, _: object) -> bool:
        return True


class Audit:
    def __init__(self, site: Site, traffic: Traffic) -> None:
        self._site, self._traffic, self._cases, self._looked_at = site, traffic, traffic.moves.cases, set[str]()

    def so_far(self) -> list[str]:
        """The faults of the runs that have ended or are overdue since the last call. Slowness alone can cause some."""
        now, effects = time.monotonic(), self._effects()
        fresh = (case for case in list(self._cases.values()) if case.run_id not in self._looked_at)
        ripe = [case for case in fresh if now > (case.ended + _SETTLED if case.ended else case.began + _OVERDUE)]
        self._looked_at.update(case.run_id for case in ripe)
        found = (_faults(case, self._site.run(case.run_id), effects, _Everything(), _Everything()) for case in ripe)
        return [*(fault for faults in found for fault in faults), *self._crashes()]

    def at_the_end(self) -> list[str]:
        """Print the figures, and return every fault."""
        site, cases, effects = self._site, self._cases, self._effects()
        runs = {run_id: site.run(run_id) for run_id in site.run_ids()}
        told = {key.rpartition(":")[2] for run in runs.values() for key in run.notices if key.startswith("which:")}
        faults = [f"{run_id} was never proposed" for run_id in (runs.keys() | effects.keys()) - cases.keys()]
        faults += [f"{run_id} still owes a step or a notice" for run_id in site.indexed(UNFINISHED)]
        apart = {run_id for one in LooseMessages(site.app.store).kept.entries() for run_id in one.value.said.about}
        faults += [fault for case in cases.values() for fault in _faults(case, runs[case.run_id], effects, told, apart)]
        faults += [*self._goals_missed(runs), *self._leaks(), *self._crashes()]
        self._print_totals(runs)
        if (verified := site.cli("verify", "--all")).returncode:
            faults.append(f"verify --all failed: {verified.stdout[-2000:]}{verified.stderr}")
        return faults

    def _effects(self) -> Counter[str]:
        """By run: the lines that its script wrote, and the mails that the mail server took for Sofi."""
        whole = {case.message_id: case.run_id for case in list(self._cases.values()) if case.message_id}
        mails = (email.message_from_bytes(one.raw) for one in self._site.bench.accepted if SOFI in one.recipients)
        sent = [whole.get(mail["Message-ID"]) or str(mail["X-Approval-Gateway"]) for mail in mails]
        return Counter(self._site.effects() + sent)

    def _crashes(self) -> list[str]:
        has_traceback = "Traceback" in (self._site.folder / LOG).read_text()
        return self._traffic.crashes + ["A service logged a traceback"] * has_traceback

    def _goals_missed(self, runs: dict[str, Run]) -> Iterator[str]:
        by_kind = defaultdict[str, list[tuple[Case, Run]]](list)
        for case in self._cases.values():
            by_kind[case.kind].append((case, runs[case.run_id]))
        for name, kind in self._traffic.kinds.items():
            reached, goal = sum(kind.goal(*pair) for pair in by_kind[name]), kind.goal.__name__.replace("_", " ")
            print(f"  {name}: {_tally(run.state.value for _, run in by_kind[name])} ({goal}: {reached:,})")
            if not reached:
                yield f"No run of the kind '{name}' reached its goal: {goal}"

    def _leaks(self) -> Iterator[str]:
        """A loose message's words are for its writer alone: in no run folder, and in no mail to anyone else."""
        for path in (path for path in self._site.runs.glob("2*/**/*") if path.is_file()):
            if _PRIVATE.search(path.read_bytes()):
                yield f"{path} has the words of a loose message"
        for mail in (one for one in self._site.bench.accepted if one.auth_user == GATEWAY):
            parts = (part.get_payload(decode=True) or b"" for part in email.message_from_bytes(mail.raw).walk())
            for word in set(_PRIVATE.findall(b" ".join([mail.raw, *parts]))):
                if mail.recipients != (writer := self._traffic.moves.private.get(word.decode()),):
                    yield f"A loose message of {writer} reached {mail.recipients}"

    def _print_totals(self, runs: dict[str, Run]) -> None:
        cases = self._cases.values()
        said = [(one, runs[case.run_id]) for case in cases for one in case.said]
        print(f"{len(runs):,} runs of {len(self._traffic.kinds)} kinds:", _tally(run.state for run in runs.values()))
        print(f"{len(said):,} messages:", _tally(one.channel for one, _ in said))
        print("Loose among them:", _tally(one.loose for one, _ in said if one.loose))
        print("Connections cut before the answer:", _tally(self._traffic.clients.cuts.elements()))
        print(
            f"{sum(one.channel != MAIL and one.is_on_a_lost_card(run) for one, run in said)} messages were on a card "
            f"that a kill kept from the log. {sum(bool(case.asked_again) for case in cases)} runs needed a second yes."
        )
        if late := sum(case.is_late for case in cases):
            print(f"{late} stops came after their plan's time, on a busy machine. Either ending is right for those.")


def _faults(case: Case, run: Run, effects: Counter[str], told: Container[str], apart: Container[str]) -> list[str]:
    story = f"{case.kind}: {[one.words for one in case.said]}"
    return [f"{run.id} {fault} [{story}]" for fault in case.faults(run, effects[run.id], told, apart)]


def _tally(things: Iterable[str]) -> str:
    return ", ".join(f"{count:,} {thing}" for thing, count in Counter(things).most_common()) or "none"
