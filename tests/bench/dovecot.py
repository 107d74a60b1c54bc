"""The bench's mailboxes as Maildirs, served by a Dovecot of its own. Delivery is a rename, and needs no server."""

import grp
import itertools
import os
import pwd
import shutil
import socket
import subprocess
import time
from contextlib import suppress

from tests.bench.accounts import FOLDERS, HOST, PASSWORD
from tests.bench.dovecot_config import configuration
from tests.bench.messages import filler
from tests.bench.programs import DOVECOT

# Run as a session of its own, where `kill 0` reaches this Dovecot and its workers and nothing else. It fires when
# our end of the pipe closes, so not even a killed test run leaves a server behind.
_TETHER = '("$0" -F -c "$1"; kill -KILL 0) & read -r _; kill -KILL 0'


class Dovecot:
    def __init__(self, root, imap_port, imaps_port, users):
        self._root, self._ports, self._users, self._process = root, (imap_port, imaps_port), users, None
        self._serial = itertools.count(int(time.time()) + 1_000_000)
        as_root = os.geteuid() == 0  # Dovecot refuses to handle mail or logins as root.
        self._owner = owner = pwd.getpwnam("nobody") if as_root else pwd.getpwuid(os.geteuid())
        config = configuration(
            subprocess.check_output([DOVECOT, "--version"], text=True),
            root=root,
            imap_port=imap_port,
            imaps_port=imaps_port,
            uid=owner.pw_uid,
            gid=owner.pw_gid,
            login_user="dovenull" if as_root else owner.pw_name,
            internal_user="dovecot" if as_root else owner.pw_name,
            internal_group="dovecot" if as_root else grp.getgrgid(owner.pw_gid).gr_name,
        )
        (root / "dovecot.conf").write_text(config)
        (root / "passwd").write_text("".join(f"{user}:{{PLAIN}}{PASSWORD}::::::nodelay=y\n" for user in users))
        (root / "passwd").chmod(0o644)
        for user, folder, part in itertools.product(users, FOLDERS, ("tmp", "new", "cur")):
            (self._maildir(user, folder) / part).mkdir(parents=True)
        for path in (root / "mail", *(root / "mail").rglob("*")):
            self._hand_over(path)

    def start(self):
        if self._process:
            return
        pid_file = self._root / "run/master.pid"  # written once the listeners are bound
        for leftover in (pid_file, *self._root.rglob("*.lock")):  # from the Dovecot that `stop` killed
            leftover.unlink(missing_ok=True)
        command = ["/bin/sh", "-c", _TETHER, DOVECOT, self._root / "dovecot.conf"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
        _wait(lambda: pid_file.exists() or self._process.poll() is not None, "start")
        if self._process.poll() is not None:
            raise RuntimeError("Dovecot did not start: see its standard error, or set GATEWAY_TEST_IMAP=pymap")

    def stop(self):
        if process := self._process:
            self._process = None
            process.communicate()
            _wait(lambda: not any(map(_is_listening, self._ports)), "stop")

    def deliver(self, user, folder, mails):
        maildir = self._maildir(user, folder)
        for raw in mails:
            # Dovecot hands out UIDs in the order of these names.
            now = time.time_ns() // 1000
            draft = maildir / f"tmp/{now // 1_000_000}.M{now % 1_000_000}P{next(self._serial)}.bench"
            draft.write_bytes(raw)
            self._hand_over(draft)
            draft.rename(maildir / "new" / draft.name)
        _touch(maildir / "new")

    def fill(self, user, folder, count):
        self.deliver(user, folder, (filler(user, number) for number in range(count)))

    def read(self, user, folder):
        while True:
            # new/ before cur/: a mail that Dovecot moves meanwhile is listed twice rather than not at all.
            paths = {path.name.partition(":")[0]: path for path in _files(self._maildir(user, folder))}
            with suppress(FileNotFoundError):
                return [paths[name].read_bytes() for name in sorted(paths, key=_arrival)]

    def empty(self):
        for user in self._users:
            standard = [self._maildir(user, folder) for folder in FOLDERS]
            for extra in set(standard[0].glob(".*")) - set(standard):
                shutil.rmtree(extra, ignore_errors=True)
            for maildir in standard:
                while paths := _files(maildir):
                    for path in paths:
                        path.unlink(missing_ok=True)
                    _touch(maildir / "new")
                    _touch(maildir / "cur")

    def renumber(self, user, folder):
        """Give the folder a new UIDVALIDITY, as after a restore from backup. Call it while stopped."""
        maildir = self._maildir(user, folder)
        for index in (*maildir.glob("dovecot.index*"), *self._maildir(user, "INBOX").glob("dovecot.list.index*")):
            index.unlink()
        (maildir / "dovecot-uidlist").write_text(f"3 V{next(self._serial)} N1\n")
        self._hand_over(maildir / "dovecot-uidlist")

    def _maildir(self, user, folder):
        return self._root / "mail" / user / ("" if folder == "INBOX" else f".{folder}")

    def _hand_over(self, path):
        os.chown(path, self._owner.pw_uid, self._owner.pw_gid)


def _files(maildir):
    return [path for part in ("new", "cur") for path in (maildir / part).iterdir()]


def _arrival(name):
    seconds, _, rest = name.partition(".M")
    return int(seconds), int(rest.partition("P")[0]), rest


def _touch(directory):
    """Dovecot rescans when this time changes, and the kernel's own stamp can repeat for several milliseconds."""
    os.utime(directory, ns=(time.time_ns(),) * 2)


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _wait(condition, what):
    deadline = time.monotonic() + 30
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Dovecot did not {what}")
        time.sleep(0.005)
