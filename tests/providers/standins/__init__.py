"""Google and Microsoft on 127.0.0.1, for their real client libraries to talk to.

They follow the discovery document, the providers' references and published transcripts. None was compared with a
live account.
"""
