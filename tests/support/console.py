"""A node with its console, accounts for each role, and a PACS that keeps what it is sent."""

import os
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path

import requests

from boneage.console.accounts import Accounts
from boneage.console.guard import COOKIE
from boneage.console.roles import Role
from boneage.console.server import serving_http
from boneage.demo.pacs import StandInPacs
from boneage.reports.identity import new_uid
from boneage.settings import Settings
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
def console_on(store):
    """A console with no node behind it. Gives a function that logs a reader in."""
    port = servers.free_port()
    with serving_http(Settings(http_port=port), store), ExitStack() as sessions:

        def reader(name, role=Role.RADIOLOGIST):
            session = sessions.enter_context(Reader(f"http://127.0.0.1:{port}"))
            session.cookies[COOKIE] = Accounts(store).sign_on(name, name, name, role)
            return session

        yield reader


class Reader(requests.Session):
    """Does over HTTP what the page's script does."""

    def __init__(self, url):
        super().__init__()
        self.url, self.trust_env = url, False

    def request(self, method, url, **options):
        return super().request(method, self.url + url, timeout=60, **options)

    def form(self, job, **typed):
        """A study's fields, once the preview has followed what is typed."""
        form = fields_of(self.get(f"/studies/{job}")) | typed
        return form | fields_of(self.post(f"/studies/{job}/preview", form)) if typed else form

    def sign(self, job, form):
        return self.post(f"/studies/{job}/review", form)


class _Page(HTMLParser):
    """Each element's attributes, with its `tag` and the `text` within it."""

    def __init__(self, html):
        super().__init__()
        self.elements, self._open = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append({**dict(attributes), "tag": tag, "text": ""})
        if tag not in ("input", "img", "br", "meta", "link"):
            self._open.append(self.elements[-1])

    def handle_endtag(self, tag):
        self._open.pop()

    def handle_data(self, data):
        for each in self._open:
            each["text"] += data


def text_of(answer, selector):
    """By `tag`, `#id`, `.class` or `@role`, with each run of white space made one space."""
    key = {"#": "id", ".": "class", "@": "role"}.get(selector[0], "tag")
    elements = [each for each in _Page(answer.text).elements if "hidden" not in each]
    found = [each for each in elements if selector.lstrip("#.@") in each.get(key, "").split()]
    return [" ".join(each["text"].split()) for each in found]


def alerts(answer):
    return text_of(answer, "@alert")


def fields_of(answer):
    """What a browser would send of the inputs on a page."""
    inputs = [each for each in _Page(answer.text).elements if each["tag"] == "input"]
    sent = [e for e in inputs if e.get("type") not in ("radio", "checkbox") or "checked" in e]
    return {each["name"]: each.get("value", "") for each in sent}


def chromium(playwright, *, back_forward_cache):
    return playwright.chromium.launch(
        executable_path=program("chromium", "chromium"),
        args=_QUIET,
        ignore_default_args=["--disable-back-forward-cache"] * back_forward_cache,
        env=dict(os.environ),
    )


def log_in(page, url, login, password=PASSWORD):
    page.goto(url)
    page.get_by_label("Login").fill(login)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Log in").click()
