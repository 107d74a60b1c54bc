"""The rules of every chat. A provider has a folder of its own, implements `ports.ChatProvider`, and adds no rule.

Out: `channel` decides who is told, and `wording` writes the texts. `history` reads what was sent off a run.
In: `spool` keeps a message until `read` takes it, and `meaning` says what it means, and to which runs.
"""
