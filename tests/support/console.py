"""A node with its console, accounts for each role, and a PACS that keeps what it is sent."""

import os
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import requests
from playwright.sync_api import sync_playwright

from boneage.console.accounts import Accounts
from boneage.console.roles import Role
from boneage.demo.pacs import StandInPacs
from boneage.reports.identity import new_uid
from boneage.settings.address import Destination
from boneage.store.database import Store, StoreAddress
from support import servers
from support.images import hand, own_hand
from support.jobs import jobs
from support.needs import program

PASSWORD = "a long enough password"
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@dataclass
class Clinic:
    url: str
    node: Destination
    pacs: StandInPacs
    store: Store
    folder: Path

    def study(self, pixels=None, **header):
        """Send a new patient's hand, and give its job's number and what came back."""
        header = {"PatientID": new_uid()[-12:], **header}
        image = own_hand(2, **header) if pixels is None else hand(pixels, **header)
        assert self.pacs.send(image, self.node).Status == 0
        return jobs(self.store)[-1]["id"], self.results()

    def results(self):
        return {each.Modality: each for each in (self.pacs.received.get(timeout=60) for _ in "12")}

    def session(self, login):
        session = requests.Session()
        session.trust_env = False
        answer = session.post(f"{self.url}/login", {"login": login, "password": PASSWORD})
        session.key = {"form_key": answer.text.split('name="form_key" value="')[1][:64]}
        return session


def add_accounts(store):
    for role in Role:
        password = None if role == Role.PROGRAM else lambda: PASSWORD
        Accounts(store).add(str(role), role, f"Test, {role.title()}", password)


@contextmanager
def clinic(folder, env=None):
    store = Store(StoreAddress(folder / "data"))
    store.prepare()
    add_accounts(store)
    port, http_port = servers.free_port(), servers.free_port()
    with StandInPacs() as pacs:
        options = ("--http-port", http_port, "--destination", pacs.address)
        with servers.node(folder, port, *options, env=env):
            node = Destination("BONEAGE", "127.0.0.1", port)
            yield Clinic(f"http://127.0.0.1:{http_port}", node, pacs, store, folder)
    store.engine.dispose()


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium", "chromium"), args=_QUIET, env=dict(os.environ)
        )
        yield browser
        browser.close()


def log_in(page, url, login, password=PASSWORD):
    page.goto(url)
    page.get_by_label("Login").fill(login)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Log in").click()
