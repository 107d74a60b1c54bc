"""What all chats share. A provider has a folder of its own, implements `ports.ChatProvider`, and adds no rule.

Out: `tell` decides who is told, `wording` writes the texts, and `marks` says what a card should show by now.
In: `spool` keeps a message until `read` hands it to the router, as a `message` that knows which card it answers.
`meaning` says how it reads, and `gaps` whose cards were out while nobody listened.
`ledger` and `history` read off the runs what was sent, and `people` says who is behind an address today.
"""
