"""The worklist, the way in from a PACS, and the audit."""

from datetime import date, timedelta
from io import BytesIO

import pytest
from pypdf import PdfReader
from sqlalchemy import update
from support.console import alerts, text_of
from support.images import changed, own_hand
from support.jobs import mark, receive, review, studied, work_off

from boneage.console import audit, job_query, unread
from boneage.console.filters import Filters
from boneage.console.roles import Role
from boneage.reports.identity import new_uid
from boneage.store import corrections
from boneage.store.retention import Retention
from boneage.store.tables import Report

on_sqlite = pytest.mark.parametrize("empty_store", ["sqlite"], indirect=True)


def listed(page):
    """The names. A row has three cells of this class."""
    return text_of(page, ".name")[::3]


def test_a_search_ignores_case_accents_and_apostrophes(store, reader):
    for name in ("García^Ana", "MÜLLER^Jo", "O'Brien^<b>&amp;"):
        receive(store, own_hand(SpecificCharacterSet="ISO_IR 192", PatientName=name))
    viewer = reader("vi", Role.VIEWER)
    for typed, names in {
        "Garcia": ["García, Ana"],
        "muller, jo": ["MÜLLER, Jo"],
        "O\u2019Brien": ["O'Brien, <b>&amp;"],
        "ana acc-1": ["García, Ana"],
        "%": [],
    }.items():
        assert listed(viewer.get("/", params={"q": typed})) == names


def test_filters_persist_and_narrow_what_is_left_but_a_search_does_not(store, reader):
    studied(store, PatientName="USUAL")
    studied(store, PatientName="LATE", PatientID="2", PatientBirthDate="20110101")
    viewer = reader("vi", Role.VIEWER)
    assert text_of(viewer.get("/"), "#left") == ["2 left to read"]
    viewer.get("/?q=nobody&conclusion=delayed")
    assert listed(viewer.get("/")) == ["LATE"]
    page = viewer.get("/studies/1")
    assert text_of(page, "#left") == ["1 left to read with your filters"]
    assert 'href="/studies/2" data-key="j"' in page.text
    viewer.get("/?status=")
    assert listed(viewer.get("/")) == ["LATE", "USUAL"]


@on_sqlite
def test_the_unread_form_a_ring_of_the_latest(store, monkeypatch):
    for patient in "12345":
        studied(store, "20240101" if patient == "1" else "20260601", PatientID=patient)
    review(store, 3)
    with store.reading() as session:
        found = [unread.unread(session, Filters(), at) for at in range(6)]
        sides = [(each.preceding, each.following) for each in found]
        assert sides == [(5, 1), (5, 2), (1, 4), (2, 4), (2, 5), (4, 1)]
        assert (found[0].count, found[0].or_more) == (4, False)
        monkeypatch.setattr(unread, "_MOST_COUNTED", 2)
        for recent in (0, 9):
            monkeypatch.setattr(job_query, "_RECENT_IMAGES", recent)
            assert unread.unread(session, Filters()) == unread.Unread(2, True, 4, 5, False)
        old = Filters(until=date(2025, 1, 1))
        assert unread.unread(session, old) == unread.Unread(1, False, 1, 1, True)
        session.execute(update(Report).where(Report.job_id == 2).values(state="held"))
        assert unread.unread(session, Filters()).following == 2


@on_sqlite
def test_a_pacs_opens_a_study_whose_page_names_its_other_images_and_failures(store, reader):
    uid = new_uid()
    studied(store, AccessionNumber="ONE", PatientID="1")
    studied(store, StudyInstanceUID=uid, Laterality="L")
    studied(store, StudyInstanceUID=uid, Laterality="R")
    review(store, 1)
    mark(store, "refused")
    viewer = reader("vi", Role.VIEWER)
    assert viewer.get("/studies?accession=ONE").url.endswith("/studies/4?then=stay")
    assert len(listed(viewer.get(f"/studies?study_uid={uid}"))) == 2
    assert [viewer.get(f"/studies{q}").status_code for q in ("?accession=O", "")] == [404, 422]
    page = viewer.get("/studies/2")
    assert "right PA, job 3" in text_of(page, "#siblings")[0]
    assert "(sr, overlay) has not reached PACS@" in alerts(page)[0]


@on_sqlite
def test_a_standing_report_has_a_pdf_even_without_its_image(store, reader):
    studied(store)
    review(store, 1)
    work_off(store)
    viewer = reader("vi", Role.VIEWER)
    assert viewer.get("/studies/1/files/pdf").status_code == 404
    for _ in ("with its image", "after retention"):
        (page,) = PdfReader(BytesIO(viewer.get("/studies/2/files/pdf").content)).pages
        assert all(each in page.extract_text() for each in ("SECRET", "8 y 4 m", "Verified by"))
        mark(store, "sent")
        Retention(store, timedelta(0)).step()
    assert viewer.get("/studies/2/image").status_code == 404


def test_the_audit_says_who_saw_a_child_in_any_way(store, reader):
    image = studied(store, "20250601", AccessionNumber="OLD")
    studied(store)
    studied(store, PatientID="OTHER", PatientName="OTHER", AccessionNumber="OTHER")
    receive(store, changed(image, AccessionNumber="RIGHT"))
    work_off(store)
    review(store, 4)
    for name, path in {
        "list": "/",
        "search": "/?q=secret",
        "panel": "/studies/2",
        "replaced": "/studies/1",
        "missing": "/studies/1/files/none",
        "elsewhere": "/studies/3",
        "nothing": "/?q=other",
    }.items():
        reader(name, Role.VIEWER).get(path)
    reader("refused", Role.VIEWER).post("/studies/5/review")
    auditor = reader("export", Role.ADMINISTRATOR)
    auditor.get("/corrections.csv")
    corrections.export_corrections(store, store.path("out"), accepted=False)

    def who(**asked):
        found = audit.readers(store, audit.Question(**asked))
        return {login.removeprefix("sso:") for login, *_ in found}

    seen = {"list", "search", "panel", "replaced", "missing", "refused", "export"}
    seen |= {"login", "(command line)"}
    today, day = date.today(), timedelta(1)
    assert who(accession="OLD") == who(accession="RIGHT") == who(job=1) == seen
    assert who(patient="ID-4711", since=today, until=today) == seen
    assert who(patient="OTHER") == {"list", "elsewhere", "nothing"}
    assert who(job=1, since=today + day) == who(job=1, until=today - day) == set()
    page = auditor.get("/audit?patient=OTHER")
    assert "sso:elsewhere1" in text_of(page, "#readers")[0]
    assert "sso:panel" not in page.text


@on_sqlite
def test_no_page_shows_a_validators_words(reader):
    auditor = reader("ada", Role.ADMINISTRATOR)
    for path, words in {
        "/audit?job=ID-4711": "A job is a number, such as 12; a patient ID has a field of its own.",
        "/audit?since=1.2.2026": "The first day must be a day written YYYY-MM-DD, not '1.2.2026'.",
        "/audit?since=2026-02-01&until=2026-01-01": "The first day is after the last.",
        "/audit?before=x": "The field before must be a whole number.",
        "/?until=soon": "The last day must be a day written YYYY-MM-DD.",
        "/?review=x": "The field review must be verified or unverified.",
        f"/?q={'x' * 201}": "The search is too long.",
        "/studies/abc": "The job must be a whole number.",
        "/studies/0": "The job is too small.",
    }.items():
        assert alerts(auditor.get(path)) == [words]
    assert auditor.get("/audit?login=Müller&since=0001-01-01&until=9999-12-31").ok
