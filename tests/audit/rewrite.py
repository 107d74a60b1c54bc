"""Rewriting a run folder so that every hash in it agrees again, as anyone who can write to it could."""

import hashlib
import json
from contextlib import contextmanager

import rfc8785


def sha256(data):
    return hashlib.sha256(data).hexdigest()


class Draft:
    def __init__(self, folder):
        self.folder = folder
        self.events = [json.loads(line) for line in (folder / "events.jsonl").read_bytes().splitlines()]

    def last(self, type):
        return [event for event in self.events if event["type"] == type][-1]

    def add(self, type, **data):
        self.events.append({"at": self.events[-1]["at"], "type": type, "data": data})

    def cut(self, type):
        """Drop the last event of this type, all that follows it, and their files."""
        at = self.events.index(self.last(type))
        for event in self.events[at:]:
            if event["type"] == "stored":
                (self.folder / event["data"]["path"]).unlink()
        del self.events[at:]

    def replace(self, path, old, new):
        content = (self.folder / path).read_bytes()
        assert old.encode() in content
        (self.folder / path).write_bytes(content.replace(old.encode(), new.encode()))

    def replan(self, **changes):
        """Change the plan, and give it its new hash in the plan, the log and the result. Returns old and new."""
        plan = json.loads((self.folder / "plan.json").read_bytes()) | changes
        old = plan["plan_hash"]
        new = sha256(rfc8785.dumps({k: v for k, v in plan.items() if k not in ("plan_hash", "reply_token")}))
        plan["plan_hash"] = new
        (self.folder / "plan.json").write_text(json.dumps(plan))
        terms = self.events[0]["data"]["terms"]
        terms |= {key: plan[key] for key in terms}
        self.replace("publish-result.json", old, new)
        return old, new

    def drop_receipt(self):
        receipt = next(self.folder.glob("mail/*-receipt.eml"))
        at = next(n for n, event in enumerate(self.events) if event["data"].get("path") == f"mail/{receipt.name}")
        del self.events[at:]
        receipt.unlink()


@contextmanager
def rewritten(folder, *, keep_receipt=False):
    draft = Draft(folder)
    if not keep_receipt and any(folder.glob("mail/*-receipt.eml")):
        draft.drop_receipt()
    yield draft
    lines, head = [], "0" * 64
    for seq, event in enumerate(draft.events, start=1):
        data = event["data"]
        if event["type"] == "stored":
            data["sha256"] = sha256((folder / data["path"].replace("shared/", "../.shared/")).read_bytes())
        if event["type"] == "notice":
            data["head"] = head
        lines.append(json.dumps(event | {"seq": seq, "prev": head}).encode())
        head = sha256(lines[-1])
    (folder / "events.jsonl").write_bytes(b"\n".join(lines) + b"\n")
    (folder / "head").write_text(f"{head}\n")
