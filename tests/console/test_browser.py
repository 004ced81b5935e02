"""What only a browser shows, in Chromium."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright
from sqlalchemy import update
from support import console
from support.images import hand, hand_pixels, no_hand, saved
from support.jobs import jobs
from support.reports import assert_valid, impression, number
from support.servers import eventually

from boneage.console.guard import COOKIE
from boneage.store.tables import Delivery

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browsers():
    """With the back-forward cache or without. Each is launched when it is first asked for."""
    launched = {}
    with sync_playwright() as playwright:

        def browser(cache):
            if cache not in launched:
                launched[cache] = console.chromium(playwright, back_forward_cache=cache)
            return launched[cache]

        yield browser
        for each in launched.values():
            each.close()


@pytest.fixture
def page(browsers, clinic, request):
    """A radiologist's laptop. No script may fail or be blocked, or load anything from elsewhere."""
    browser, secret = browsers(getattr(request, "param", False)), clinic.session("radiologist")
    laptop, clipboard = {"width": 1366, "height": 768}, ["clipboard-read", "clipboard-write"]
    with browser.new_context(viewport=laptop, permissions=clipboard) as context:
        context.set_default_timeout(20_000)
        context.add_cookies([{"name": COOKIE, "value": secret.cookies[COOKIE], "url": clinic.url}])
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
        page.on("request", lambda r: r.url.startswith(clinic.url) or faults.append(r.url))
        yield page
        assert faults == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def keys(page, *names):
    for name in names:
        page.keyboard.press(name)


def open_study(page, clinic, job):
    page.goto(f"{clinic.url}/studies/{job}")
    expect(page.locator("#sign")).to_be_enabled()


def transform_of(page, pane):
    drawn = "film => new Promise(done => requestAnimationFrame(() => done(film.style.transform)))"
    return page.locator(f"#{pane} .film").evaluate(drawn)


def words(text):
    return " ".join(text.split())


@pytest.mark.parametrize("page", [False, True], ids=["no cache", "cache"], indirect=True)
def test_two_keys_sign_a_study_and_going_back_signs_nothing_more(page, clinic, tmp_path):
    job, first = clinic.study(PatientSize=1.38)
    following, _ = clinic.study()
    open_study(page, clinic, job)
    assert page.evaluate("document.documentElement.scrollHeight") == 768
    shown = page.locator("#impression").text_content()
    keys(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("first accept the age")
    keys(page, "a", "Enter")
    expect(page).to_have_url(re.compile(f"/studies/{following}\\?signed"))
    sr = clinic.results()["SR"]
    assert (sr.VerificationFlag, words(impression(sr))) == ("VERIFIED", words(shown))
    series = sr.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0]
    assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == first["SR"].SOPInstanceUID
    assert_valid(sr, tmp_path)
    page.evaluate("history.back()")
    expect(page.get_by_role("alert")).to_contain_text("no longer stands")
    expect(page.locator("#review")).to_have_count(0)


def test_typing_is_previewed_and_a_refusal_keeps_the_form(page, clinic):
    job, _ = clinic.study(PatientSex="")
    open_study(page, clinic, job)
    keys(page, "s", "s")
    expect(page.locator("#impression")).to_contain_text("female Greulich-Pyle")
    expect(page.locator("#beside")).to_have_value("F")
    page.keyboard.type("2 6")
    expect(page.locator("#bone-age")).to_have_text("2 y 6 m")
    keys(page, "Enter")
    expect(page.get_by_role("alert")).to_have_text("Nothing was signed.")
    expect(page.get_by_label("Years", exact=True)).to_have_value("2")
    keys(page, "t", "c")
    page.keyboard.type("a x 1")
    expect(page.locator("#impression")).to_contain_text("A x 1.")
    press(page, "Copy")
    copied = page.evaluate("navigator.clipboard.readText()")
    page.get_by_role("button", name="Sign and stay").dblclick()
    assert words(impression(clinic.results()["SR"])) == words(copied)
    expect(page.get_by_text("Verified by Test, Radiologist.")).to_be_visible()
    assert jobs(clinic.store)[-1]["id"] == job + 1


def test_the_viewer_steps_references_and_priors_and_outlasts_a_delivery(page, clinic):
    clinic.study(PatientName="RENAMED^CHILD", PatientID="SHARED", StudyDate="20240601")
    job, first = clinic.study(PatientName="OTHER^CHILD", PatientID="SHARED")
    eventually(lambda: {e["state"] for e in jobs(clinic.store)[-1]["deliveries"]} == {"sent"})
    with clinic.store.writing() as session:
        session.execute(update(Delivery).where(Delivery.job_id == job).values(state="refused"))
    open_study(page, clinic, job)
    page.keyboard.type("11")
    expect(page.locator("#bone-age")).to_have_text("11 y 0 m")
    keys(page, "Escape", "ArrowLeft", "ArrowLeft", "u")
    expect(page.locator("#bone-age")).to_have_text("9 y 0 m")
    expect(page.locator("#other img")).to_have_attribute("src", re.compile("M-108"))
    press(page, "Link")
    expect(page.locator("#impression")).to_contain_text("2024-06-01")
    keys(page, "Escape", "p")
    expect(page.locator("#other img")).to_have_attribute("src", f"/studies/{job - 1}/image")
    opening = transform_of(page, "child")
    keys(page, "+", "r", "i", "]")
    assert transform_of(page, "child") != opening
    expect(page.locator("#child img")).to_have_css("filter", 'url("#window") invert(1)')
    press(page, "Retry")
    assert clinic.results()["SR"] == first["SR"]
    expect(page.locator(".tag.sent")).to_have_count(2)
    expect(page.locator("#viewer")).to_have_class(re.compile("inverted"))
    expect(page.get_by_label("Years", exact=True)).to_have_value("9")
    greys = "all => all.map(c => new Set(c.getContext('2d').getImageData(0, 0, 40, 40).data).size)"
    assert min(page.locator("#strip canvas").evaluate_all(greys)) > 30


def test_a_rejected_image_is_lined_up_by_hand_and_one_that_fails_is_not_signed(page, clinic):
    job, _ = clinic.study(no_hand())
    page.route("**/image", lambda route: route.abort())
    page.goto(f"{clinic.url}/studies/{job}")
    expect(page.get_by_role("alert")).to_contain_text("did not load")
    keys(page, "9", "Enter")
    expect(page.locator("#trouble")).to_contain_text("the image is not on screen")
    expect(page.locator("#sign")).to_be_disabled()
    page.unroute("**/image")
    open_study(page, clinic, job)
    expect(page.locator("#other .film")).to_be_visible()
    child, reference = transform_of(page, "child"), transform_of(page, "other")
    keys(page, "r", "u")
    assert (transform_of(page, "child") != child, transform_of(page, "other")) == (True, reference)
    expect(page.locator("#bone-age")).to_have_text("10 y 0 m")
    keys(page, "Shift+Enter")
    assert number(clinic.results()["SR"], "85151-9") == 120


def test_a_disputed_image_can_be_withdrawn(page, clinic):
    first, _ = clinic.study(hand_pixels(3))
    clinic.study(hand_pixels(3))
    page.goto(clinic.url)
    page.get_by_role("link", name="disputed report").click()
    page.locator(f"td a[href='/studies/{first}']").click()
    page.get_by_text("Withdraw", exact=True).click()
    page.get_by_label("Why is it wrong?").fill("it was <moved>")
    press(page, "Withdraw every report on this image")
    expect(page.get_by_role("alert")).to_have_text("This result no longer stands. It was <moved>.")
    # The PACS is told, and the next test must not take that for its own result.
    while clinic.pacs.received.get(timeout=60).Modality != "KO":
        pass


def test_on_a_phone_an_upload_keeps_its_file_and_no_page_is_too_wide(page, clinic, tmp_path):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{clinic.url}/upload")
    page.set_input_files("[name=file]", saved(hand(PatientSex=""), tmp_path / "hand.dcm"))
    press(page, "Assess")
    expect(page.get_by_role("alert")).to_contain_text("Choose the child's sex")
    page.select_option("[name=sex]", "M")
    press(page, "Assess")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the PDF").click()
    assert download.value.path().read_bytes().startswith(b"%PDF")
    job, _ = clinic.study()
    for path in ("/", f"/studies/{job}", "/quality", "/api/docs"):
        assert page.evaluate("document.documentElement.scrollWidth") == 390, page.url
        page.goto(clinic.url + path)
    press(page, "Log out")
    console.log_in(page, f"{clinic.url}/quality", "Viewer")
    expect(page.get_by_role("heading", name="Quality")).to_be_visible()
