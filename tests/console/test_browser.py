"""The console's flows, in Chromium."""

import pytest
from playwright.sync_api import expect
from sqlalchemy import update
from support import console
from support.images import hand, hand_pixels, no_hand, saved
from support.reports import assert_valid, impression, number
from support.servers import eventually

from boneage.store.tables import Delivery

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with console.chromium() as launched:
        yield launched


@pytest.fixture
def page(browser, clinic):
    """As a radiologist. No script may fail or be blocked, and nothing may come from elsewhere."""
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
        page.on("request", lambda r: r.url.startswith(clinic.url) or faults.append(r.url))
        console.log_in(page, clinic.url, "radiologist")
        yield page
        assert faults == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def test_logging_out_and_in_again_returns_to_the_page_asked_for(page, clinic):
    press(page, "Log out")
    console.log_in(page, f"{clinic.url}/quality", "viewer", "not the password")
    expect(page.get_by_role("alert")).to_contain_text("wrong")
    console.log_in(page, f"{clinic.url}/quality", "Viewer")
    expect(page.get_by_role("heading", name="Quality")).to_be_visible()


def test_the_worklist_finds_filters_and_keeps_names_as_text(page, clinic):
    utf_8 = {"SpecificCharacterSet": "ISO_IR 192"}
    clinic.study(PatientName="ÅSE^<b>&amp;", PatientBirthDate="20110101", **utf_8)
    clinic.study(no_hand(), PatientName="ÅSE^OTHER", AccessionNumber="50%_OFF", **utf_8)
    names = page.locator("tbody td:first-child")

    def find(words, **choices):
        page.goto(clinic.url)
        page.get_by_label("Search").fill(words)
        for name, choice in choices.items():
            page.select_option(f"[name={name}]", choice)
        press(page, "Find")

    find("åse")
    expect(names).to_have_text(["ÅSE, OTHER", "ÅSE, <b>&amp;"])
    find("åse", conclusion="delayed", review="unverified")
    expect(names).to_have_text(["ÅSE, <b>&amp;"])
    find("%", status="rejected")
    expect(names).to_have_text(["ÅSE, OTHER"])
    find("åse", delivery="refused")
    expect(names).to_have_text(["No study matches."])


def test_a_study_shows_its_image_regions_follow_up_and_synthetic_neighbours(page, clinic):
    job, results = clinic.study(PatientID="TWICE")
    clinic.study(PatientID="TWICE", StudyDate="20240601")
    with page.expect_response("**/image") as image:
        page.goto(f"{clinic.url}/studies/{job}")
    assert image.value.body()[:3] == b"\xff\xd8\xff"
    region = page.locator("polygon[data-region=carpals]")
    width = region.bounding_box()["width"]
    press(page, "Zoom in")
    assert region.bounding_box()["width"] > 1.3 * width
    press(page, "Fit")
    assert region.bounding_box()["width"] == pytest.approx(width)
    page.get_by_label("Regions").uncheck()
    expect(region).to_be_hidden()
    expect(page.locator("dl.columns dd")).to_have_count(14)
    expect(page.locator(".curve")).to_be_visible()
    expect(page.locator("#follow-up td:first-child")).to_have_text(["2024-06-01", "2026-06-01"])
    expect(page.locator("#follow-up circle")).to_have_count(2)
    expect(page.get_by_role("heading", name="Synthetic average hands, male")).to_be_visible()
    assert (
        page.locator(".atlas img").evaluate_all("all => all.map(i => i.naturalWidth)") == [600] * 3
    )
    press(page, "Copy")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == impression(results["SR"])


def test_accepting_then_correcting_each_issue_a_verified_report(page, clinic, tmp_path):
    job, first = clinic.study()
    page.goto(f"{clinic.url}/studies/{job}")
    press(page, "Accept and verify")
    accepted = clinic.results()
    assert number(accepted["SR"], "85151-9") == number(first["SR"], "85151-9")
    expect(page.get_by_text("Verified by Test, Radiologist.")).to_be_visible()
    page.goto(page.url)
    page.get_by_label("Years").fill("7")
    page.get_by_label("Months").fill("14")
    press(page, "Correct and verify")
    expect(page.get_by_role("alert")).to_contain_text("months must be a number from 0 to 11.9")
    press(page, "Go back")
    page.get_by_label("Years").fill("7")
    page.get_by_label("Months").fill("6")
    page.get_by_label("As typed").check()
    press(page, "Correct and verify")
    corrected = clinic.results()
    expect(page.locator("#bone-age")).to_have_text("7 y 6 m")
    for before, after in ((first, accepted), (accepted, corrected)):
        series = after["SR"].PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0]
        assert (
            series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == before["SR"].SOPInstanceUID
        )
        assert after["SR"].VerificationFlag == "VERIFIED"
        assert_valid(after["SR"], tmp_path)
    assert "Bone age is delayed" in impression(corrected["SR"])
    page.goto(f"{clinic.url}/quality")
    expect(page.get_by_role("heading", name="By model version")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Export the corrections").click()
    assert ",M,90.0," in download.value.path().read_text()


def test_a_missing_sex_and_height_can_be_supplied(page, clinic):
    job, first = clinic.study(PatientSex="")
    page.goto(f"{clinic.url}/studies/{job}")
    page.get_by_label("Female").check()
    page.get_by_label("Height, cm").fill("138")
    press(page, "Accept and verify")
    sr = clinic.results()["SR"]
    assert f"{number(sr, '85151-9'):.0f} months if female" in impression(first["SR"])
    assert number(sr, "ADULTHEIGHT") > 150
    expect(page.locator("#impression")).to_contain_text("female Greulich-Pyle")


def test_a_refused_delivery_can_be_retried_and_a_sent_one_resent(page, clinic):
    job, first = clinic.study(AccessionNumber="RETRY")
    eventually(lambda: page.goto(f"{clinic.url}/?q=retry") and page.get_by_text("2 sent").count())
    with clinic.store.writing() as session:
        of_job = Delivery.job_id == job
        session.execute(update(Delivery).where(of_job).values(state="refused"))
    page.goto(f"{clinic.url}/?delivery=refused")
    for button in ("Retry", "Resend"):
        press(page, button)
        assert clinic.results()["SR"] == first["SR"]
        expect(page.locator(".tag.sent")).to_have_count(2)


def test_a_near_match_can_be_linked_and_a_disputed_image_withdrawn(page, clinic):
    clinic.study(PatientName="RENAMED^CHILD", PatientID="SHARED", StudyDate="20240601")
    job, _ = clinic.study(PatientName="OTHER^CHILD", PatientID="SHARED")
    page.goto(f"{clinic.url}/studies/{job}")
    expect(page.locator("#follow-up circle")).to_have_count(1)
    press(page, "Link")
    expect(page.locator("#follow-up circle")).to_have_count(2)
    pixels = hand_pixels(3)
    first, _ = clinic.study(pixels)
    clinic.study(pixels)
    page.goto(clinic.url)
    page.get_by_role("link", name="disputed report").click()
    page.locator(f"a[href='/studies/{first}']").click()
    page.get_by_text("Withdraw", exact=True).click()
    page.get_by_label("Why is it wrong?").fill("it was <moved>")
    press(page, "Withdraw every report on this image")
    expect(page.get_by_role("alert")).to_have_text("This result no longer stands. It was <moved>.")


def test_an_upload_is_assessed_and_a_broken_one_is_explained(page, clinic, tmp_path):
    (tmp_path / "notes.txt").write_text("no image")
    page.get_by_role("link", name="Upload").click()
    page.set_input_files("[name=file]", tmp_path / "notes.txt")
    press(page, "Assess")
    expect(page.get_by_role("alert")).to_contain_text("not DICOM")
    page.set_input_files("[name=file]", saved(hand(), tmp_path / "hand.dcm"))
    page.get_by_label("Height, cm").fill("140")
    press(page, "Assess")
    expect(page.locator("#impression")).to_contain_text("Predicted adult height")
    expect(page.get_by_alt_text("The overlay")).to_be_visible()
    page.get_by_role("link", name="API").click()
    expect(page.get_by_text("POST /api/v1/assess")).to_be_visible()


def test_an_administrator_sees_who_viewed_a_study(page, clinic):
    job, _ = clinic.study()
    page.goto(f"{clinic.url}/studies/{job}")
    press(page, "Log out")
    console.log_in(page, f"{clinic.url}/audit", "administrator")
    page.get_by_label("Job").fill(str(job))
    press(page, "Find")
    expect(page.locator("tbody tr").last).to_contain_text(
        f"radiologist {job} viewed", use_inner_text=True
    )
