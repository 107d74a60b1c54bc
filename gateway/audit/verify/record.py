"""A folder of runs against the record: none is missing, none has gone back, and receipts witness the record itself."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from gateway.audit import places
from gateway.audit.table import TABLE
from gateway.audit.verify import verify_run
from gateway.audit.verify.receipt import Receipt
from gateway.audit.verify.report import Report
from gateway.core import eventlog, record
from gateway.core.events import Event
from gateway.core.jsontext import sha256
from gateway.core.states import OPEN
from gateway.core.times import stamp
from gateway.store.record import RECORD, Record, entries_in

UNRECORDED = "not in the record"


class Collection:
    """A runs folder, or an export. `whole` is what holds of the whole, once `reports` has been read to its end."""

    def __init__(self, root: Path, receipts: Sequence[Receipt] = ()) -> None:
        self._root, self._receipts = root, receipts
        self._is_export = (root / RECORD).exists()
        self.whole = Report(root / RECORD if self._is_export else root / ".state" / RECORD)
        self.pruned = 0
        self._steps: dict[str, list[record.RunStep]] = defaultdict(list)
        self._places: dict[record.RunStep, int] = {}  # A recovered step's own `seq` is that in the lost record.
        self._prunings: dict[str, record.Pruned] = {}
        self._hashes: set[str] = set()
        self._last: Event | None = None
        self._read_to = 0

    def reports(self) -> Iterator[Report]:
        """A report for each run that is there or should be, then one on the record if there is anything to say."""
        try:
            yield from self._reports_on_runs()
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            self.whole.problems.append(f"It is not as the gateway writes it ({error!r}), so the check ended early.")
        if not self.whole.ok or self.whole.notes:
            yield self.whole

    def _reports_on_runs(self) -> Iterator[Report]:
        # The copy before the record, and the record before the runs: a service may be writing to them meanwhile.
        copied = self._copy_on_this_machine()
        self._read_on()
        lost = [entry for entry in copied if entry.hash not in self._hashes]
        for step in (entry for entry in lost if isinstance(entry, record.RunStep)):
            self._steps[step.run_id].append(step)
        if lost:
            self.whole.problems.append(
                f"It has gone back in time: its copy on this machine has {len(lost)} more entries."
            )
        period = self._period()
        present = {path.name: path for path in places.runs_in(self._root)}
        due = {
            run_id for run_id in (*self._steps, *(one.run_id for one in self._receipts)) if self._is_due(run_id, period)
        }
        steps = {run_id: self._steps_within(run_id, period) for run_id in self._steps}
        for name in sorted(present.keys() | due):
            if name in present:
                yield self._verify(present[name], steps.get(name, []))
            elif report := self._absence(name):
                yield report
        self._check_receipts(period)

    def _read_on(self) -> None:
        for _, self._read_to, entry in entries_in(self.whole.path, self._read_to):  # noqa: B020 (it keeps the place)
            seq, prev = (self._last.seq + 1, self._last.hash) if self._last else (1, eventlog.GENESIS)
            if entry is None or not eventlog.follows(entry, seq, prev):
                self.whole.problems.append(
                    f"Entry {seq} does not follow from the one before: it was altered or removed."
                )
            if entry is None:
                continue
            self._last, inner = entry, record.unwrapped(entry)
            self._hashes |= {entry.hash, inner.hash}
            try:
                if isinstance(inner, record.RunStep) and inner.head and inner.state:
                    self._places[inner] = entry.seq
                    self._steps[str(inner.run_id)].append(inner)
                elif isinstance(inner, record.Pruned) and inner.by:
                    self._prunings[str(inner.run_id)] = inner
            except AttributeError:
                self.whole.problems.append(f"Entry {entry.seq} is not as the gateway writes it.")

    def _copy_on_this_machine(self) -> list[Event]:
        copy = None if self._is_export else Record(self.whole.path.parent).copy
        entries = (record.unwrapped(entry) for _, _, entry in entries_in(copy) if entry) if copy else ()
        return [entry for entry in entries if isinstance(entry, record.Witnessed)]

    def _period(self) -> record.Exported | None:
        if not self._is_export:
            if self._last:
                self.whole.proved.append(f"The record's {self._last.seq} entries end at {self._last.hash}.")
            return None
        if not isinstance(period := self._last, record.Exported):
            self.whole.problems.append("It does not end with the export's own entry: it was cut short or added to.")
            return None
        table = self._root / TABLE
        if not table.is_file() or sha256(table.read_bytes()) != period.table_sha256:
            self.whole.problems.append(
                f"{TABLE} is not the table that was exported. `gateway list --csv` makes it anew."
            )
        span = f"from {period.since or 'the beginning'} to {period.until or period.at.isoformat(timespec='seconds')}"
        span += ", apart from those that were held back" if period.held_back else ""
        self.whole.proved.append(f"By the record's {period.seq} entries, these are all the runs proposed {span}.")
        if period.ended_since:
            self.whole.proved.append(f"It also has every earlier run that ended from {period.ended_since} to then.")
        if period.still_open:
            self.whole.notes.append(f"Left out, since they were still open: {', '.join(period.still_open)}.")
        if period.held_back:
            self.whole.notes.append(f"Left out, since they held an open run's token: {', '.join(period.held_back)}.")
        if period.quoted:
            self.whole.notes.append(f"Its mails hold text of runs that are not in it: {', '.join(period.quoted)}.")
        return period

    def _steps_within(self, run_id: str, period: record.Exported | None) -> list[record.RunStep]:
        return [step for step in self._steps.get(run_id, []) if not period or self._places[step] <= period.covers]

    def _is_due(self, run_id: str, period: record.Exported | None) -> bool:
        if period is None:
            return True
        if run_id in period.held_back:
            return False
        known = self._steps_within(run_id, period)
        was_open = run_id in period.still_open and all(step.state in OPEN for step in known)
        came_later = not known and not places.is_within(run_id, None, stamp(period.at.replace(microsecond=0)))
        is_newer = run_id in self._steps and not known
        if places.ended_within(known, period.ended_since, period.until):
            return True
        return places.is_within(run_id, period.since, period.until) and not (was_open or came_later or is_newer)

    def _verify(self, path: Path, steps: Sequence[record.RunStep]) -> Report:
        heads = [receipt.head for receipt in self._receipts if receipt.run_id == path.name]
        report = verify_run(path, heads, steps)
        if not steps and report.run_id:
            report.weak[UNRECORDED] = "It is not in the record, so its removal would not have shown."
        if not self._hashes.issuperset(report.entries):
            self._read_on()  # Its receipt may be newer than our reading.
        if self._last and not self._hashes.issuperset(report.entries):
            report.problems.append(
                "Its receipt names an entry that the record lacks: that was rewritten, cut or removed."
            )
        return report

    def _absence(self, run_id: str) -> Report | None:
        steps, pruning = self._steps.get(run_id), self._prunings.get(run_id)
        report = Report(self._root / run_id, run_id, steps[-1].state if steps else None)
        if pruning is None:
            witness = "the record" if steps else "a receipt"
            report.problems.append(f"It was removed: {witness} has it, and it has no folder and was not pruned.")
            return report
        self.pruned += 1
        if pruning.head:
            return None
        report.weak["not whole when pruned"] = f"It was missing or altered already when {pruning.by} pruned it."
        return report

    def _check_receipts(self, period: record.Exported | None) -> None:
        for receipt in self._receipts:
            is_later = period is not None and receipt.entry_seq >= period.seq
            if receipt.entry and receipt.entry not in self._hashes and not is_later:
                self.whole.problems.append(
                    f"It lacks entry {receipt.entry_seq} as {receipt.name} has it: it was rewritten or rolled back."
                )

    def pinned_record(self) -> Iterator[str]:
        """How much of the record the receipts fix. What follows could have been rewritten, with its runs."""
        if self._receipts and self._last:
            reach = max((one.entry_seq for one in self._receipts if one.entry in self._hashes), default=0)
            yield f"They pin the first {reach} of the record's {self._last.seq} entries, and none after."
