"""The bench's mailboxes in pymap, for a machine without Dovecot. Same methods as `Dovecot`."""

import functools

from pymap.parsing.specials import FetchRequirement

from gateway.demo.imap import MemoryImap
from tests.bench.accounts import FOLDERS, PASSWORD
from tests.bench.messages import filler


def _on_the_loop(method):
    @functools.wraps(method)
    def blocking(self, *args):
        return self._loop.run(method(self, *args))

    return blocking


class Pymap:
    def __init__(self, loop, tls, imap_port, imaps_port, users):
        self._users = users
        self._loop, self._ports, self._is_up = loop, (imap_port, imaps_port), False
        self._server = MemoryImap(users, PASSWORD, tls)
        self.empty()

    @_on_the_loop
    async def start(self):
        if not self._is_up:
            await self._server.listen(self._ports[0])
            await self._server.listen(self._ports[1], implicit_tls=True)
            self._is_up = True

    @_on_the_loop
    async def stop(self):
        await self._server.close()
        self._is_up = False

    @_on_the_loop
    async def deliver(self, user, folder, mails):
        for raw in mails:
            await self._server.deliver(user, raw, folder)

    @_on_the_loop
    async def fill(self, user, folder, count):
        """Copies of one mail: pymap takes half a minute to parse 50,000 different ones."""
        await self._server.deliver(user, filler(user, 0), folder)
        mailbox = await self._server.folders(user).get_mailbox(folder)
        original = max(await _uids(mailbox))
        for _ in range(count - 1):
            await mailbox.copy(original, mailbox)

    @_on_the_loop
    async def read(self, user, folder):
        mailbox = await self._server.folders(user).get_mailbox(folder)
        return [bytes(await message.load_content(FetchRequirement.CONTENT)) async for message in mailbox.messages()]

    @_on_the_loop
    async def empty(self):
        for user in self._users:
            folders = self._server.folders(user)
            names = {entry.name for entry in (await folders.list_mailboxes()).list() if entry.exists}
            for name in names - set(FOLDERS):
                await folders.delete_mailbox(name)
            for name in FOLDERS:
                if name not in names:
                    await folders.add_mailbox(name)
                mailbox = await folders.get_mailbox(name)
                if uids := await _uids(mailbox):
                    await mailbox.delete(uids)

    @_on_the_loop
    async def renumber(self, user, folder):
        folders = self._server.folders(user)
        await folders.rename_mailbox(folder, "Old")  # This leaves a new INBOX behind, but no other folder.
        if folder != "INBOX":
            await folders.add_mailbox(folder)
        old, new = await folders.get_mailbox("Old"), await folders.get_mailbox(folder)
        for uid in await _uids(old):
            await old.copy(uid, new)
        await folders.delete_mailbox("Old")


async def _uids(mailbox):
    return [message.uid async for message in mailbox.messages()]
