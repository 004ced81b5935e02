"""Who gets in, and the HTTP API."""

import asyncio
import json
import os
import subprocess
from datetime import date, timedelta
from io import BytesIO

import pydicom
import pytest
import requests
from fastapi import APIRouter
from PIL import Image
from sqlalchemy import select, update
from support import servers
from support.console import PASSWORD, alerts, fields_of, text_of
from support.images import encoded, hand, hand_pixels, no_hand
from support.jobs import jobs, receive
from support.needs import program

import boneage
from boneage.console.accounts import Accounts
from boneage.console.app import PAGES, console_app
from boneage.console.roles import Role
from boneage.console.site import Site
from boneage.settings import Settings
from boneage.store.tables import Access, Account, Pass, now

ROUTES = [
    (method, route.path.format(number=1, kind="sr"))
    for router in PAGES
    for route in router.routes
    for method in route.methods
    if not route.path.startswith(("/login", "/api/docs"))
]
ACTS = ("review", "preview", "retry", "resend", "withdraw", "keep")


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="module")
def token(clinic):
    return Accounts(clinic.store).new_token("program")


def assess(clinic, token, content, **fields):
    headers = {"Authorization": f"Bearer {token}"}
    files = {"file": ("hand.dcm", content)}
    return requests.post(f"{clinic.url}/api/v1/assess", fields, files=files, headers=headers)


def test_every_page_needs_a_login_and_every_form_its_own_key(clinic, token):
    session, other = clinic.session("radiologist"), clinic.session("radiologist")
    for method, path in ROUTES:
        url, as_token = clinic.url + path, {"Authorization": f"Bearer {token}"}
        answer = requests.request(method, url, headers=as_token, cookies={"boneage-session": token})
        assert answer.url.startswith(f"{clinic.url}/login"), path
        if method == "POST":
            assert session.post(url).status_code == session.post(url, other.key).status_code == 403
    assert session.post(f"{clinic.url}/api/v1/assess").status_code == 401


@pytest.mark.parametrize(
    "header",
    [{"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}],
)
def test_a_post_from_another_site_is_refused(clinic, header):
    session, form = clinic.session("viewer"), {"login": "viewer", "password": PASSWORD}
    for path in ("/logout", "/login"):
        assert (
            session.post(clinic.url + path, form | session.key, headers=header).status_code == 403
        )


def test_a_role_may_do_only_its_own_work(clinic):
    job, _ = clinic.study()
    viewer, administrator = clinic.session("viewer"), clinic.session("administrator")
    page = viewer.get(url := f"{clinic.url}/studies/{job}")
    assert (page.headers["Cache-Control"], 'id="review"' in page.text) == ("no-store", False)
    refused = [viewer.post(f"{url}/{act}", viewer.key) for act in ACTS]
    refused += [viewer.get(clinic.url + path) for path in ("/audit", "/corrections.csv")]
    refused.append(administrator.post(f"{url}/review", administrator.key))
    assert {each.status_code for each in refused} == {403}
    assert pydicom.dcmread(BytesIO(viewer.get(f"{url}/files/sr").content)).Modality == "SR"


def test_guessing_is_cut_short_and_what_was_typed_is_not_kept(clinic):
    form = {"login": "secret-typed-here", "password": PASSWORD, "next": "//elsewhere.example"}
    statuses = [requests.post(f"{clinic.url}/login", form).status_code for _ in range(6)]
    assert statuses == [401] * 5 + [429]
    assert requests.post(f"{clinic.url}/login", form | {"login": "program"}).status_code == 401
    right = requests.post(f"{clinic.url}/login", form | {"login": "viewer"}, allow_redirects=False)
    assert right.headers["Location"] == "/"
    assert "HttpOnly" in right.headers["Set-Cookie"]
    clinic.session("viewer").get(f"{clinic.url}/?q=SECRET")
    with clinic.store.reading() as session:
        kept = [
            *session.execute(select(Access.login, Access.action)),
            *session.scalars(select(Account.password)),
        ]
    assert [each for each in ("secret", PASSWORD) if each in repr(kept).lower()] == []


def test_a_session_ends_when_idle_and_with_its_password_or_account(store):
    accounts = Accounts(store)
    accounts.add("Ann", Role.VIEWER, "Ann", lambda: PASSWORD)

    def idle():
        with store.writing() as session:
            session.execute(update(Pass).values(used_at=now() - timedelta(minutes=31)))

    ends = (
        idle,
        lambda: accounts.set_password("ann", lambda: PASSWORD),
        lambda: accounts.remove("ann"),
    )
    for end in ends:
        secret = accounts.log_in("ann", PASSWORD)
        assert accounts.holder(secret, token=False).login == "ann"
        end()
        assert accounts.holder(secret, token=False) is None


def test_off_loopback_the_console_is_never_served_in_the_clear(clinic):
    def status(path, **settings):
        scope = {"type": "http", "method": "GET", "path": path, "query_string": b"", "headers": []}
        app, sent = console_app(Site(Settings(**settings), clinic.store, list), APIRouter()), []

        async def send(message):
            sent.append(message)

        asyncio.run(app(scope | {"client": ("192.0.2.1", 1)}, asyncio.Queue().get, send))
        return sent[0]["status"]

    assert [status("/login"), status("/login", http_proxied=True)] == [403, 200]


def test_the_api_answers_as_python_does_and_keeps_nothing(clinic, token):
    before, image = len(jobs(clinic.store)), hand()
    expected = boneage.assess(image, height_cm=140).as_dict() | {"source": "hand.dcm"}
    answer = assess(clinic, token, encoded(image), height_cm="140").json()
    assert answer == json.loads(json.dumps(expected))
    starts = {"overlay": b"\x89PNG", "pdf": b"%PDF", "sr": bytes(128) + b"DICM", "fhir": b"{"}
    for output, start in starts.items():
        assert assess(clinic, token, encoded(image), output=output).content.startswith(start)
    assert assess(clinic, token, encoded(hand(no_hand()))).json()["status"] == "rejected"
    assert assess(clinic, token, encoded(image), method="mscs").json()["method"] == "mscs"
    assert len(jobs(clinic.store)) == before
    schema = requests.get(f"{clinic.url}/openapi.json").json()
    assert set(schema["components"]["schemas"]["Record"]["properties"]) == set(answer)
    given = {"age_months": "122", "weight_kg": "32", "mother_cm": "165", "father_cm": "178"}
    grown = assess(clinic, token, encoded(hand(PatientBirthDate="")), height_cm="140", **given)
    assert (grown.json()["target_height_cm"], len(grown.json()["adult_heights"])) == (178, 2)


def test_the_schema_describes_each_field_and_header(clinic, token):
    schema = requests.get(f"{clinic.url}/openapi.json").json()
    models = schema["components"]["schemas"].values()
    fields = [each for model in models for each in model.get("properties", {}).items()]
    assert [name for name, field in fields if not field.get("description")] == []
    (header,) = schema["paths"]["/api/v1/assess"]["post"]["responses"]["200"]["headers"]
    assert assess(clinic, token, encoded(hand())).headers[header] == "assessed"
    assert header in requests.get(f"{clinic.url}/api/docs").text


def test_the_api_refuses_a_query_and_a_second_file(clinic, token):
    url, headers = f"{clinic.url}/api/v1/assess", {"Authorization": f"Bearer {token}"}
    file = ("file", ("hand.dcm", encoded(hand())))
    for address, files, cause in (
        (f"{url}?output=pdf", [file], "'output' is in the address"),
        (url, [file, file], "file is given 2 times"),
        (url, [("sex", (None, "M"))], "a file is needed"),
    ):
        answer = requests.post(address, files=files, headers=headers)
        assert (answer.status_code, cause in answer.json()["reason"]) == (422, True)


def test_an_upload_names_its_child_and_each_conflict_and_keeps_what_was_typed(clinic):
    session = clinic.session("viewer")

    def upload(content, **typed):
        return session.post(f"{clinic.url}/upload", session.key | typed, files={"file": content})

    page = upload(encoded(hand()), sex="F", height_cm="139")
    assert text_of(page, "h1")[-1] == "SECRET, NAME"
    (conflict,) = alerts(page)
    assert "the sex as male, but you entered female" in conflict
    assert 'name="height_cm" value="139"' in page.text
    assert "data:application/pdf;base64,JVBER" in page.text
    picture = BytesIO()
    Image.fromarray(hand_pixels()).save(picture, "PNG")
    born = f"{date.today().year - 10}-01-01"
    (asked,) = alerts(upload(picture.getvalue(), birth_date=born))
    assert asked == "Choose the child's sex, which a picture does not give."
    page = upload(picture.getvalue(), birth_date=born, sex="M")
    assert alerts(page) == [f"The study date is taken to be today, {date.today()}."]
    assert "Chronological age is 10 years" in text_of(page, "#impression")[0]


def test_a_user_changes_their_own_password_and_other_sessions_end(clinic):
    Accounts(clinic.store).add("changer", Role.VIEWER, "Changer", lambda: PASSWORD)
    session, other, new = clinic.session("changer"), clinic.session("changer"), "n" * 12

    def change(old, again):
        typed = {"old": old, "new": new, "again": again}
        return alerts(session.post(f"{clinic.url}/password", session.key | typed))

    assert "differ" in change(PASSWORD, "m" * 12)[0]
    assert "wrong" in change("not it", new)[0]
    assert change(PASSWORD, new) == []
    assert ["/login" in each.get(clinic.url).url for each in (session, other)] == [False, True]
    assert Accounts(clinic.store).log_in("changer", new)


@pytest.mark.parametrize(
    ("size", "fields", "status", "cause"),
    [
        (0, {}, 422, "empty"),
        (2000, {}, 422, "truncated"),
        (None, {"sex": "X"}, 422, "sex must be M or F"),
        (None, {"output": "xml"}, 422, "output must be json, overlay"),
        (None, {"heigth_cm": "140"}, 422, "no field 'heigth_cm'"),
        (None, {"method": "../default"}, 422, "no method"),
        (5 * 2**20, {}, 413, "limit of 4 MiB"),
    ],
)
def test_the_api_names_what_is_wrong(clinic, token, size, fields, status, cause):
    answer = assess(clinic, token, encoded(hand()).ljust(size or 0, b"\0")[:size], **fields)
    assert (answer.status_code, cause in answer.json()["reason"]) == (status, True)
    assert assess(clinic, "wrong", b"").status_code == 401


@pytest.mark.servers
@pytest.mark.parametrize("empty_store", ["sqlite"], indirect=True)
def test_a_console_on_its_own_serves_tls_with_accounts_from_the_command_line(store, tmp_path):
    receive(store, hand(SpecificCharacterSet="ISO_IR 192", PatientName="ÅSE"))
    pem, port = tmp_path / "site.pem", servers.free_port()
    key = ["-newkey", "rsa:2048", "-nodes", "-keyout", pem, "-out", pem, "-subj", "/CN=site"]
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        [program("openssl", "openssl"), "req", "-x509", *key, *names], capture_output=True
    )
    env = {
        "BONEAGE_DATA_DIR": str(store.address.data_dir),
        "BONEAGE_HTTP_TLS": "true",
        "BONEAGE_TLS_CERTIFICATE": str(pem),
    }
    add = ("users", "add", "ann", "--role", "viewer")
    assert "12 to 1024" in servers.run(*add, env=env, typed="short\n").stderr
    assert servers.run(*add, env=env, typed=f"{PASSWORD}\n").returncode == 0
    command, url = [*servers.BONEAGE, "console", "--http-port", port], f"https://127.0.0.1:{port}"
    with (
        servers.running(command, tmp_path / "log", env=os.environ | env),
        requests.Session() as session,
    ):
        session.trust_env, session.verify = False, str(pem)
        servers.eventually(lambda: session.get(f"{url}/health").ok)
        session.post(f"{url}/login", {"login": "ann", "password": PASSWORD})
        assert [cookie.secure for cookie in session.cookies] == [True]
        assert "ÅSE" in session.get(f"{url}/?q=åse acc-1&since=2026-01-01").text
        assert "ÅSE" not in session.get(f"{url}/?conclusion=normal").text
        assert "Being issued" in session.get(f"{url}/studies/1").text
    asked = ("users", "audit", "--patient", "ID-4711", "--since", date.today(), "--json")
    seen = [(e["login"], e["action"]) for e in servers.records(servers.run(*asked, env=env))]
    assert seen == [("ann", "viewed"), ("ann", "searched 1 job(s)"), ("ann", "listed 1 job(s)")]


def test_a_lapsed_review_is_not_silent_and_a_link_outlasts_the_login(clinic):
    job, _ = clinic.study(AccessionNumber="A/B 7")
    lapsed = requests.post(f"{clinic.url}/studies/{job}/review", {"verdict": "model"})
    assert "nothing was done" in lapsed.text
    assert fields_of(lapsed)["next"] == f"/studies/{job}"
    with requests.Session() as session:
        form = fields_of(session.get(f"{clinic.url}/studies", params={"accession": "A/B 7"}))
        opened = session.post(
            f"{clinic.url}/login", form | {"login": "viewer", "password": PASSWORD}
        )
    assert opened.url == f"{clinic.url}/studies/{job}?then=stay"
