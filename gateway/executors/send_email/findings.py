"""What to point out to the approver, because a look at the mail would not reveal it."""

import re
import unicodedata
from urllib.parse import unquote, urlsplit

from gateway.core.duplicates import wording
from gateway.core.outgoing import Caveat
from gateway.core.text import one_line
from gateway.executors.send_email.appearance import Appearance, Link
from gateway.mail.auth.domains import aligned

_SITE = re.compile(r"(?<![\w./-])(https?://)?((?:[\w-]{1,63}\.){1,10}[^\W\d_]{2,24})(?![\w@-])", re.IGNORECASE)
_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w.-]*\w")
# A label such as "report.pdf" names no site.
_FILE = re.compile(r".*\.(pdf|docx?|xlsx?|pptx?|od[tsp]|csv|txt|md|json|html?|png|jpe?g|gif|svg|mp[34]|zip|ics|js|py)")


def findings_in(appearance: Appearance, removed: list[str]) -> list[Caveat]:
    found = [Caveat(kind="hidden_text", text=text) for text in appearance.hidden if wording(text)]
    for link in filter(_misleads, appearance.links):
        found.append(Caveat(kind="misleading_link", text=link.label, target=_destination(link.target)))
    if hosts := dict.fromkeys(map(_destination, appearance.images)):
        found.append(Caveat(kind="remote_image", text=", ".join(hosts)))
    if removed:
        found.append(Caveat(kind="removed", text=", ".join(one_line(name, 60) for name in removed)))
    return list(dict.fromkeys(found))


def _misleads(link: Link) -> bool:
    label = "".join(c for c in unicodedata.normalize("NFKC", link.label) if unicodedata.category(c) != "Cf").lower()
    destination = _destination(link.target)
    if "@" in destination and (addresses := _ADDRESS.findall(label)):
        return any(address != destination for address in addresses)
    sites = [site for scheme, site in _SITE.findall(label) if scheme or not _FILE.fullmatch(site)]
    host = destination.rpartition("@")[2].removeprefix("www.")
    return any(site.removeprefix("www.") != host and not aligned(site.removeprefix("www."), host) for site in sites)


def _destination(link: str) -> str:
    """The host that a browser would go to, or the address that a mail would go to."""
    scheme, _, rest = link.partition(":")
    if scheme.lower() not in ("http", "https"):
        return unquote(rest.partition("?")[0]).lower()
    try:
        # WHATWG URL: a browser reads a backslash as a slash, so https://a.example\@b.example goes to a.example.
        host = unquote(urlsplit("//" + rest.replace("\\", "/").lstrip("/")).hostname or "")
    except ValueError:
        return link
    # In Punycode, so that a look-alike letter shows.
    return ".".join(part if part.isascii() else f"xn--{part.encode('punycode').decode()}" for part in host.split("."))
