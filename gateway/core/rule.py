"""Whose yeses are enough. All the arithmetic of approval is here, and knows people only by their ids.

A rule is a list of tables, and each must be filled. A table has places for members of one or more groups. Within a
table a person fills one place; separate tables may share people. A plain quorum is one table of one group.
"""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

_Node = tuple[str, str | int]
_Edges = defaultdict[_Node, list[_Node]]


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


class Need(_Stored):
    count: int
    people: tuple[str, ...]
    group: str | None = None  # As the config names it. The quorum has no name.
    on_escalation: tuple[str, ...] = ()  # They join `people` then.


Table = tuple[Need, ...]


class Shortfall(NamedTuple):
    places: int  # Those of one table that are empty,
    people: tuple[str, ...]  # and whose yes would fill one.


class Rule(_Stored):
    tables: tuple[Table, ...]
    barred: tuple[str, ...] = ()  # They count for nothing, and nobody counts in their place.
    stand_ins: dict[str, tuple[str, ...]] = {}  # By the person who is away. Their place is still filled only once.

    @property
    def is_plain(self) -> bool:
        """Whether the rule is just a quorum."""
        return len(self.tables) == 1 and not self.barred and not self.stand_ins

    def escalated(self) -> "Rule":
        def widened(need: Need) -> Need:
            return Need(count=need.count, people=need.people + need.on_escalation, group=need.group)

        return self.model_copy(update={"tables": tuple(tuple(map(widened, table)) for table in self.tables)})

    def is_met(self, yeses: Collection[str]) -> bool:
        return bool(yeses) and not any(self._empty(table, yeses) for table in self.tables)

    def unmet(self, yeses: Collection[str]) -> list[Table]:
        return [table for table in self.tables if self._empty(table, yeses)]

    def shortfalls(self, yeses: Collection[str], others: Collection[str]) -> list[Shortfall]:
        """A shortfall for each table that is not full, with the people among `others` who could help."""
        found = [
            Shortfall(empty, tuple(one for one in others if self._empty(table, [*yeses, one]) < empty))
            for table in self.tables
            if (empty := self._empty(table, yeses))
        ]
        return list(dict.fromkeys(found))

    def stood_in(self, yeses: Collection[str]) -> dict[str, list[str]]:
        """For each stand-in, the people whose places the stand-in's yes has filled."""
        found: dict[str, list[str]] = {}
        for table in self.tables if self.stand_ins else ():
            for member, filler in self._fill(table, yeses).items():
                if filler != member and member not in found.setdefault(filler, []):
                    found[filler].append(member)
        return found

    def _empty(self, table: Table, yeses: Iterable[str]) -> int:
        if len(table) == 1 and not self.stand_ins:  # A quorum, in which nobody has to make way.
            return max(0, table[0].count - len(set(table[0].people).intersection(yeses).difference(self.barred)))
        return sum(need.count for need in table) - len(self._fill(table, yeses))

    def _fill(self, table: Table, yeses: Iterable[str]) -> dict[str, str]:
        """For each member, whose yes counts as that member's, for as many places as can be filled at once.

        Taking the first free place would not do: someone in two groups may have to make way for someone in one. So
        this is a maximum flow, yes → member → need, in which each edge carries one. Own yeses go before stand-ins'.
        """
        given = [one for one in dict.fromkeys(yeses) if one not in self.barred]
        members = [one for one in dict.fromkeys(one for need in table for one in need.people) if one not in self.barred]
        edges: _Edges = defaultdict(list)
        edges["start", ""] = [("yes", one) for one in given]
        for member in members:
            edges["member", member] = [("counted", member)]
            edges["counted", member] = [("need", n) for n, need in enumerate(table) if member in need.people]
        for n, need in enumerate(table):
            edges["need", n] = [("end", "")] * need.count
        own = [(member, member) for member in members]
        for pairs in (own, [(one, member) for member in members for one in self.stand_ins.get(member, ())]):
            for filler, member in pairs:
                edges["yes", filler].append(("member", member))
            while path := list(_way_back(edges)):
                for later, earlier in pairwise(path):  # An edge that is used turns round, so that it can be undone.
                    edges[earlier].remove(later)
                    edges[later].append(earlier)
        return {member: str(one) for member in members for kind, one in edges["member", member] if kind == "yes"}


def spelt_out(table: Table) -> str:
    """A table of needs in words, for the terminal. The mails have their own wording."""

    def need_of(need: Need) -> str:
        people = ", ".join(need.people) or "nobody"
        return f"{need.count} of " + (people if need.group in (None, people) else f"{need.group} ({people})")

    return " and another ".join(map(need_of, table))


def _way_back(edges: _Edges) -> Iterator[_Node]:
    """A shortest path from the start to the end, last node first. Nothing if there is none."""
    came_from: dict[_Node, _Node | None] = {("start", ""): None}
    queue = deque(came_from)
    while queue:
        for onward in edges[node := queue.popleft()]:
            if onward not in came_from:
                came_from[onward] = node
                queue.append(onward)
    step: _Node | None = ("end", "") if ("end", "") in came_from else None
    while step:
        yield step
        step = came_from[step]
