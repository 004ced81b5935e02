"""What is signed is what was on the page."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support.console import alerts, fields_of, text_of
from support.images import changed, hand, no_hand
from support.jobs import jobs, receive, studied, work_off

from boneage.store import withdrawal

pytestmark = pytest.mark.parametrize("empty_store", ["sqlite"], indirect=True)


def verified(store):
    return [job["result"] for job in jobs(store) if job["state"] == "verified"]


def words(result):
    return " ".join(result["impression"].split())


def test_a_slip_is_shown_in_the_form_and_nothing_empty_or_unseen_is_signed(store, reader):
    studied(store)
    ann = reader("ann")
    opened = ann.form(1)
    for typed, cause in (
        ({}, "first accept the age"),
        ({"meant": "on"}, "first accept the age"),
        ({"verdict": "typed"}, "Type the years and months"),
        ({"verdict": "model", "years": "9"}, "another is chosen"),
        ({"years": "7", "months": "14"}, "months must be a number from 0 to 11.9"),
        ({"years": "nan"}, "years must be a number"),
        ({"verdict": "model", "height_cm": "1,41"}, "it may be in metres"),
        ({"verdict": "model", "father_cm": "70"}, "it may be in inches"),
        ({"verdict": "model", "comment": "x" * 1001}, "at most 1000 characters"),
        ({"verdict": "unassessable"}, "Say in the comment why"),
        ({"years": "10"}, "not as you last saw it"),
        ({"verdict": "model", "seen": ""}, "not as you last saw it"),
    ):
        page = ann.sign(1, opened | typed)
        assert cause in " ".join(alerts(page)), typed
        kept = typed.keys() - {"meant", "seen"}
        assert {name: fields_of(page)[name] for name in kept} == {
            name: typed[name] for name in kept
        }
    released = {"form_key": opened["form_key"], "years": "10", "months": "", "meant": "on"}
    assert ann.sign(1, released).status_code == 409
    assert verified(store) == []


def test_an_unexpected_age_needs_a_tick_that_vouches_for_no_other(store, reader):
    studied(store)
    ann = reader("ann")
    for tick in ("", "on", "11"):
        assert ann.sign(1, ann.form(1, months="10", meant=tick)).status_code == 422
    ann.sign(1, ann.form(1, months="10", meant="10", comment="Short <4th> metacarpal"))
    (result,) = verified(store)
    assert (result["bone_age_months"], result["comment"]) == (10, "Short <4th> metacarpal")


def test_the_page_and_the_signed_report_compare_with_the_same_prior(store, reader):
    for day in ("20240601", "20260601", "20250601"):
        studied(store, day)
    ann = reader("ann")
    (shown,) = text_of(ann.get("/studies/2"), "#impression")
    ann.sign(2, ann.form(2) | {"verdict": "model"})
    assert "2025-06-01" in shown
    assert [words(each) for each in verified(store)] == [shown]
    ann.sign(3, ann.form(3) | {"verdict": "model"})
    assert alerts(ann.get("/studies/4")) == []
    ann.sign(5, ann.form(5, years="9"))
    assert "has since been changed" in alerts(ann.get("/studies/4"))[0]


def test_signing_stops_at_a_new_prior_or_a_colleagues_review_and_shows_it(store, reader):
    studied(store)
    ann, ben = reader("ann"), reader("ben")
    anns = ann.form(1) | {"verdict": "model"}
    studied(store, "20250601")
    stopped = ann.sign(1, anns)
    assert stopped.status_code == 409
    assert "2025-06-01" in text_of(stopped, "ins")[0]
    ben.sign(1, ben.form(1, years="11"))
    stopped = ann.sign(1, fields_of(stopped))
    assert "which ben has verified" in " ".join(alerts(stopped))
    assert text_of(stopped, ".reading-by")[0].startswith("ben verified this as 11 y 0 m")
    assert [each["verified_by"] for each in verified(store)] == ["ben"]


def test_two_clicks_make_one_review_and_both_lead_to_the_next_study(store, reader):
    studied(store)
    studied(store, PatientID="NEXT")
    ann = reader("ann")
    form = ann.form(1) | {"verdict": "model"}
    with ThreadPoolExecutor(2) as clicks:
        pages = [*clicks.map(lambda _: ann.sign(1, form), "12"), ann.sign(1, form)]
    assert {each.url for each in pages} == {f"{ann.url}/studies/2?signed=3"}
    assert (len(jobs(store)), text_of(pages[0], "#left")) == (3, ["1 left to read"])
    last = ann.sign(2, ann.form(2) | {"verdict": "model"})
    assert text_of(last, "#left") == ["Nothing is left to read"]


def test_a_rejected_image_can_be_found_not_assessable(store, reader):
    receive(store, hand(no_hand()))
    work_off(store)
    ann = reader("ann")
    assert ann.sign(1, ann.form(1, verdict="model") | {"verdict": "model"}).status_code == 422
    page = ann.sign(1, ann.form(1, verdict="unassessable", comment="A knee", then="stay"))
    assert [(e["bone_age_months"], e["reason"]) for e in verified(store)] == [(None, "A knee")]
    assert "verified this as not assessable" in text_of(page, ".reading-by")[0]


@pytest.mark.parametrize("cause", ["its prior is withdrawn", "its header is corrected"])
def test_after_a_review_is_withdrawn_the_first_offer_is_what_was_signed(store, reader, cause):
    studied(store, "20250601")
    image = studied(store)
    ann = reader("ann")
    ann.sign(2, ann.form(2, years="11", height_cm="141", comment="By the radius"))
    if "prior" in cause:
        withdrawal.withdraw(store, 1, "another child's", "login")
    else:
        receive(store, changed(image, PatientBirthDate="20160414"))
    work_off(store)
    job = jobs(store)[-1]["id"]
    page = ann.get(f"/studies/{job}")
    assert text_of(page, "#offers")[0].startswith("As signed before, 11 y 0 mA")
    assert text_of(page, "#bone-age") == ["11 y 0 m"]
    assert "That review was withdrawn" in text_of(page, ".reading-by")[0]
    for verdict in ("", "model"):
        assert not ann.sign(job, fields_of(page) | {"verdict": verdict}).ok
    ann.sign(job, fields_of(page) | {"verdict": "earlier"})
    (result,) = verified(store)
    kept = result["bone_age_months"], result["height_cm"], result["comment"]
    assert kept == (132, 141, "By the radius")


def test_the_form_drops_a_height_in_the_wrong_unit_and_remembers_the_parents(store, reader):
    studied(store, "20250601")
    studied(store, PatientSize=138, PatientWeight=32)
    studied(store, PatientID="ANOTHER")
    ann = reader("ann")
    ann.sign(1, ann.form(1, verdict="model", mother_cm="165", father_cm="178,5"))
    page = ann.get("/studies/2")
    sizes = [fields_of(page)[name] for name in ("height_cm", "weight_kg", "mother_cm", "father_cm")]
    assert sizes == ["", "32", "165", "178.5"]
    assert "Left empty, though the header gives it: a height of 13800 cm" in page.text
    assert ann.sign(2, fields_of(page) | {"verdict": "model"}).ok
    assert ann.form(3)["mother_cm"] == ""
