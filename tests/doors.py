"""The HTTP server, in this process and on a port of its own."""

from contextlib import contextmanager
from datetime import UTC, datetime

import httpx2

from dreamd.service.loop import Service
from dreamd.store.database import open_store
from dreamd.web.app import address_of, listen, serving
from jobs import serve_orders


class Server:
    def __init__(self, dreamd, service, address):
        self.dreamd, self.service, self.address = dreamd, service, address
        self.secret = (dreamd.home / "token").read_text().strip()

    def client(self, secret=None):
        headers = {"Authorization": f"Bearer {secret or self.secret}"}
        return httpx2.Client(base_url=self.address, headers=headers, timeout=60, verify=False)

    def token(self, *args):
        return self.dreamd.run("token", "add", *args).stdout.strip()

    def work(self):
        """Carries out the open orders in this process, and tells whether there were any."""
        return bool(serve_orders(self.dreamd, self.service.store, datetime.now(UTC)))


@contextmanager
def served(dreamd):
    service = Service(dreamd.settings, dreamd.folders, dreamd.home / "config.toml")
    with (
        open_store(dreamd.settings.database, dreamd.folders) as service.store,
        listen("127.0.0.1", 0) as listener,
        serving(service, listener),
    ):
        yield Server(dreamd, service, address_of(listener))
