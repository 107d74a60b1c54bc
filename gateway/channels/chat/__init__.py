"""The rules of every chat. A provider has a folder of its own, implements `ports.ChatProvider`, and adds no rule.

Out: `tell` decides who is told, `wording` writes the texts, and `marks` says what a card should show by now.
In: `spool` keeps a message until `read` takes it, and `meaning` says what it means, and to which runs. What answers
no card may be for the assistant, in `asking`. `gaps` says what follows from a time in which nobody listened.
`lists` is the digest. `ledger` writes to the runs, and `history` reads what was sent off a run.
`people` says who is behind an address today.
"""
