"""The table of stops, from the one in the code."""

from docs.generate import source
from gateway.core import reply, stops
from gateway.core.verdict import Objection, Stop

_NEEDS = {
    Stop.ABSENT: "",
    Stop.OPENS: " The stop must open the subject or the text.",
    Stop.ALONE: " It must be a stop and nothing else, or name a run by its summary or a recipient.",
}


def objections() -> str:
    notes = source.notes(Objection)
    return source.table(
        ["Objection", "Is"], ([one.name.title(), source.described(one, notes[one.name])] for one in Objection)
    )


def table() -> str:
    places, reaches = source.notes(reply.Place), source.notes(stops.Reach)
    rows = (
        [places[place.name], reaches[row.possible.name], reaches[row.plain.name] + _NEEDS[row.plain_needs]]
        for place, row in stops.TABLE.items()
    )
    return source.table(["Written", "Possible", "Plain"], rows)
