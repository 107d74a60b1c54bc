"""Read a person's reply: bytes in, verdict out."""

from gateway.replies.reader import read_reply, read_text
from gateway.replies.vocabulary import Vocabulary, load_vocabulary

__all__ = ["Vocabulary", "load_vocabulary", "read_reply", "read_text"]
