"""What all chats share. A provider has a folder of its own, implements `ports.ChatProvider`, and adds no rule.

Out: `send` decides who is told, `cards` writes the cards, and `wording` the other texts.
In: `spool` keeps a message until `read` hands it to the router, as a `message` that knows which card it answers.
`meaning` says how it reads.
`ledger` and `history` read off the runs what was sent, and `people` says who is behind an address today.
"""
