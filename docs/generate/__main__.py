import sys

from docs.generate import pages, source

try:
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
except source.Undescribed as error:
    sys.exit(str(error))
