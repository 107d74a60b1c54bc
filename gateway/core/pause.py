"""The operator's brake on everything: while it is on, replies are read and nothing starts."""

from datetime import datetime

from pydantic import AwareDatetime, BaseModel, ConfigDict

from gateway.core.times import stamp

PAUSED = "paused"  # The reason of an approved run that expired in a pause.


class Pause(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    since: AwareDatetime
    by: str
    reason: str = ""
    until: AwareDatetime | None = None  # Once it is over.

    def covered(self, moment: datetime) -> bool:
        return self.since <= moment and (self.until is None or moment < self.until)

    def __str__(self) -> str:
        why = f" ({self.reason})" if self.reason else ""
        return f"The gateway is paused, by {self.by} since {stamp(self.since)}{why}."
