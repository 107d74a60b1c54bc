"""Who has a mailbox on the bench."""

HOST = "127.0.0.1"
PASSWORD = "secret"
AUTHSERV_ID = "mx.example.org"
GATEWAY = "gateway@example.org"
USERS = (
    GATEWAY,
    "audit@example.org",
    "gabriel@example.com",
    "ana@example.com",
    "carla@example.com",
    "sofi@example.net",
    "gama@example.net",
    "mallory@example.net",
)
FOLDERS = ("INBOX", "Sent", "Junk", "Drafts")
