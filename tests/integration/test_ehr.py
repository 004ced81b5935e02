"""A node between a RIS, a FHIR server and an OpenID provider, none of which is ours."""

import json
from io import BytesIO
from types import SimpleNamespace

import pydicom
import pytest
import requests
from support import servers
from support.console import add_accounts
from support.images import own_hand
from support.jobs import jobs, review, states
from support.peers import Ris, node_js, statuses
from support.servers import eventually, free_port, records, run

from boneage.console.accounts import Accounts
from boneage.demo.pacs import StandInPacs
from boneage.settings.address import Destination
from boneage.store import queries
from boneage.store.database import Store, StoreAddress

SYSTEM = "https://example.org/mrn"
PEOPLE = {
    "1": {
        "preferred_username": "radiologist",
        "family_name": "Nováková",
        "given_name": "A",
        "realm": {"roles": ["x", "rad"]},
    },
    "2": {"preferred_username": "radiologist", "realm": {"roles": ["staff"]}},
    "3": {"preferred_username": "outsider", "realm": {"roles": ["radiologist"]}},
}


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hospital")
    store = Store(StoreAddress(folder / "data"))
    store.prepare()
    add_accounts(store)
    port, url = free_port(), f"http://127.0.0.1:{free_port()}"
    (folder / "people.json").write_text(json.dumps(PEOPLE))
    with (
        StandInPacs() as pacs,
        Ris() as ris,
        node_js("fhir.js", folder, free_port()) as fhir,
        node_js(
            "openid.js", folder, free_port(), f"{url}/login/sso/callback", folder / "people.json"
        ) as issuer,
    ):
        (folder / "site.toml").write_text(f"""
            destinations = ["{pacs.address}", "{ris.address}", "fhir+{fhir}"]
            hold_until_verified = ["{ris.address}"]
            fhir_patient_system = "{SYSTEM}"
            extra_outputs = "pdf"
            http_port = {url.rpartition(":")[2]}
            oidc_issuer = "{issuer}"
            oidc_client_id = "boneage"
            oidc_client_secret = "shared"
            oidc_roles_claim = "realm.roles"
            oidc_roles = {{ rad = "radiologist", staff = "Viewer" }}
        """)
        with servers.node(folder, port, "--config", folder / "site.toml"):
            node = Destination("BONEAGE", "127.0.0.1", port)
            yield SimpleNamespace(
                folder=folder, store=store, url=url, node=node, pacs=pacs, ris=ris, fhir=fhir
            )
    store.engine.dispose()
    assert "SECRET" not in (folder / "node.log").read_text()


def browser():
    session = requests.Session()
    session.trust_env = False
    return session


def test_a_result_reaches_the_chart_and_is_taken_back_from_everywhere(hospital):
    web, store = browser(), hospital.store
    patients = [
        {"resourceType": "Patient", "identifier": [{"system": each, "value": "P 1&2"}]}
        for each in ("urn:other", SYSTEM)
    ]
    other, ours = (
        web.post(f"{hospital.fhir}/Patient", json=each).json()["id"] for each in patients
    )
    web.headers["Authorization"] = f"Bearer {Accounts(store).new_token('program')}"

    def charted(patient=ours):
        found = web.get(
            f"{hospital.fhir}/Observation", params={"patient": f"Patient/{patient}"}
        ).json()
        return [
            (e["resource"]["status"], e["resource"].get("valueQuantity", {}).get("value"))
            for e in found.get("entry", ())
        ]

    def reported(**search):
        return web.get(f"{hospital.url}/api/v1/reports", params=search)

    image = own_hand(PatientID="P 1&2", AccessionNumber="A/1")
    assert hospital.pacs.send(image, hospital.node).Status == 0
    ((status, months),) = eventually(charted, 30)
    (record,) = reported(accession="A/1").json()
    assert (status, record["state"], record["bone_age_months"], charted(other)) == (
        "preliminary",
        "preliminary",
        months,
        [],
    )
    assert (
        reported(study_uid=image.StudyInstanceUID).json()
        == reported(patient_id="P 1&2").json()
        == [record]
    )
    files = {kind: web.get(hospital.url + path) for kind, path in record["files"].items()}
    assert (files["pdf"].content[:4], pydicom.dcmread(BytesIO(files["sr"].content)).PatientID) == (
        b"%PDF",
        "P 1&2",
    )
    assert [
        reported(**each).status_code for each in ({}, {"acession": "A/1"}, {"accession": ""})
    ] == [422] * 3
    assert (reported(accession="A").json(), browser().get(files["sr"].url).status_code) == ([], 401)

    number = review(store, record["job"], 111)
    assert statuses(hospital.ris.received.get(timeout=30)) == ("F", {"F"})
    eventually(lambda: charted() == [("final", 111)], 30)
    assert [(e["state"], e["version"]) for e in reported(accession="A/1").json()] == [
        ("verified", 2)
    ]
    assert web.get(files["sr"].url).status_code == 410

    place = ("--data-dir", hospital.folder / "data")
    assert run("jobs", "withdraw", number, "--reason", "SECRET's sister", *place).returncode == 0
    assert statuses(hospital.ris.received.get(timeout=30))[1] == {"W"}
    eventually(lambda: charted() == [("entered-in-error", None)], 30)
    eventually(lambda: not queries.withdrawn(store), 30)
    (record,) = reported(accession="A/1").json()
    assert (record["state"], record["bone_age_months"], record["files"]) == ("withdrawn", None, {})
    actions = {
        each["action"] for each in records(run("users", "audit", "--job", number, "--json", *place))
    }
    assert {
        "withdrew its reports",
        "downloaded the pdf",
        "asked for reports by accession",
    } <= actions


def test_a_patient_whom_the_fhir_server_lacks_is_refused_and_not_lost(hospital):
    hospital.pacs.send(own_hand(PatientID="NEW"), hospital.node)
    eventually(lambda: "refused" in states(jobs(hospital.store)[-1]), 30)
    (refused,) = (e for e in jobs(hospital.store)[-1]["deliveries"] if e["state"] == "refused")
    assert (refused["object"], refused["cause"]) == ("fhir", "a resource got status 412")


def at_the_provider(hospital, session, person, next="/"):
    """Log in and consent, and give the address to which the provider sends the browser back."""
    page = session.get(f"{hospital.url}/login/sso", params={"next": next})
    page = session.post(page.url, {"prompt": "login", "login": person, "password": "any"})
    answer = session.post(page.url, {"prompt": "consent"}, allow_redirects=False)
    return session.get(answer.headers["Location"], allow_redirects=False).headers["Location"]


def test_single_sign_on_gives_the_claimed_role_and_takes_no_account_over(hospital):
    assert "/login/sso?next=" in browser().get(hospital.url).text
    for person in "12":
        session = browser()
        page = session.get(at_the_provider(hospital, session, person, "/quality?a=1.5"))
        assert (page.status_code, page.url) == (200, f"{hospital.url}/quality?a=1.5")
    users = {each.login: (each.role, each.name) for each in Accounts(hospital.store).users()}
    assert users["radiologist"] == ("radiologist", "Test^Radiologist")
    assert sorted(each for login, each in users.items() if login.startswith("sso:radiologist")) == [
        ("radiologist", "Nováková^A"),
        ("viewer", "radiologist"),
    ]


def test_single_sign_on_admits_nobody_else(hospital):
    session = browser()
    assert session.get(at_the_provider(hospital, session, "3")).status_code == 403
    session = browser()
    callback = at_the_provider(hospital, session, "1", "//example.org")
    kept = session.cookies["boneage-sign-on"]
    assert browser().get(callback).status_code == 400
    assert session.get(callback).url == f"{hospital.url}/"
    assert browser().get(callback, cookies={"boneage-sign-on": kept}).status_code == 401
    session = browser()
    callback = at_the_provider(hospital, session, "1")
    state, _, verifier, _ = session.cookies["boneage-sign-on"].split(".")
    another_nonce = {"boneage-sign-on": f"{state}.another.{verifier}."}
    assert browser().get(callback, cookies=another_nonce).status_code == 401


def test_health_says_when_images_cannot_be_kept(hospital):
    incoming = hospital.folder / "data" / "incoming"
    incoming.rename(aside := hospital.folder / "aside")
    incoming.touch()
    answer = browser().get(f"{hospital.url}/health")
    incoming.unlink()
    aside.rename(incoming)
    assert (answer.status_code, "cannot be written" in answer.json()["status"]) == (503, True)
