"""One server and one browser serve all tests of the pages. Each test gives the server its own store."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import httpx2
import pytest

from chromium import chromium
from dreamd.config.home import Home
from dreamd.config.schema import Settings
from dreamd.service.loop import Service
from dreamd.web.access import owner_secret, sign_in_path
from dreamd.web.app import address_of, listen, serving
from jobs import serve_orders


class Site:
    """A signed-in visitor with no browser, and so no script."""

    def __init__(self, dreamd, service, address):
        self.dreamd, self.service, self.address = dreamd, service, address
        self.secret = owner_secret(service.settings, service.home)
        self.http = self.stranger()
        self.http.get(sign_in_path(self.secret))

    def stranger(self):
        return httpx2.Client(base_url=self.address, timeout=60, verify=False)

    def get(self, path, **query):
        reply = self.http.get(path, params=query or None, follow_redirects=True)
        assert reply.status_code == 200, reply.text
        return reply.text

    def form(self):
        return dict(re.findall(r'name="(form_token|nonce)" value="(\w+)"', self.get("/runs")))

    def post(self, path, **fields):
        return self.http.post(path, data=self.form() | fields, follow_redirects=True)

    def reload_settings(self):
        self.service.settings = self.dreamd.settings

    def work(self):
        """Carries out the ordered dreams in another thread, since Playwright holds this one's event loop."""
        with ThreadPoolExecutor() as pool:
            pool.submit(serve_orders, self.dreamd, self.service.store, datetime.now(UTC)).result()


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    home = tmp_path_factory.mktemp("site")
    service = Service(Settings(), Home(home), home / "config.toml")
    with listen("127.0.0.1", 0) as listener, serving(service, listener):
        yield service, address_of(listener)


@pytest.fixture
def site(dreamd, store, shared_server):
    service, address = shared_server
    service.settings, service.home, service.store, service.config_problem = dreamd.settings, dreamd.folders, store, None
    return Site(dreamd, service, address)


# Playwright holds this thread's event loop, so it must end before other tests need one.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser
