"""What `verify` found about one run."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from gateway.core.jsontext import Json


@dataclass
class Report:
    """Each finding is a sentence that names its place. Only `problems` make a run fail."""

    path: Path
    run_id: str | None = None  # These three are None if the log cannot be read.
    state: str | None = None
    head: str | None = None
    problems: list[str] = field(default_factory=list)
    interrupted: list[str] = field(default_factory=list)  # What a kill left in a run that is still open.
    notes: list[str] = field(default_factory=list)  # Worth a person's look, but no sign of tampering.
    proved: list[str] = field(default_factory=list)
    unproved: list[str] = field(default_factory=list)  # It rests on the gateway's word.
    weak: dict[str, str] = field(default_factory=dict)  # By kind, what makes it fail `--strict`.
    entries: list[str] = field(default_factory=list)  # The heads of the record that its receipts name.
    pinned: bool = False  # A receipt or head from outside the folder fixes its log, up to its ending.
    dkim_keys: dict[str, list[str]] = field(default_factory=dict)  # By DNS name, the keys that its yeses hold by.

    @property
    def ok(self) -> bool:
        return not self.problems

    def be_strict(self) -> None:
        self.problems += self.weak.values()

    def as_json(self) -> Json:
        return {"ok": self.ok, **asdict(self), "path": str(self.path)}
