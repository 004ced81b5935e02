"""What gets no age, what gets one all the same, and the reason."""

import csv

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.images import hand_pixels

import boneage
from boneage.errors import NotAssessableError
from boneage.imaging.radiograph import Radiograph
from boneage.models.moire import without_moire

HAND = hand_pixels().astype(np.float32)


def prepared(model, pixels):
    return model.prepare([Radiograph(np.ascontiguousarray(pixels))])[1]


def striped(pixels, period=12, angle=0.3, chirp=0.1):
    """The stripes draw together toward the top, as on a screen that leans away."""
    down, across = np.indices(pixels.shape)
    along = (across - pixels.shape[1] / 2) * np.cos(angle) + down * np.sin(angle)
    phase = 2 * np.pi * along / period / (1 + chirp * down / len(pixels))
    return ((pixels + 60) * (1 + 0.05 * np.sin(phase))).astype(np.float32)


@settings(max_examples=8)
@given(st.floats(7, 18), st.floats(0, np.pi), st.floats(0, 0.15))
def test_stripes_are_removed_and_the_bones_left(period, angle, chirp):
    pixels = striped(HAND, period, angle, chirp)
    assert np.std(without_moire(pixels) - HAND) < 0.35 * np.std(pixels - HAND)


def test_the_edges_of_a_collimator_are_no_stripes():
    framed = np.pad(np.pad(np.pad(HAND, 9, constant_values=255), 9), 9, constant_values=200)
    assert without_moire(framed) is None


def test_a_photographed_screen_reads_as_the_original_and_says_what_it_is(model):
    photograph, original = prepared(model, striped(HAND)), prepared(model, HAND)
    months = model.read(original, "M").months
    assert model.read(photograph, "M").months == pytest.approx(months, abs=1.5)
    assert "photographed screen" in photograph.warnings[0]
    assert original.warnings == ()


def test_a_photograph_under_glare_is_refused(model):
    down, across = np.indices(HAND.shape)
    glare = 500 * np.exp(-((across - 330) ** 2 + (down - 250) ** 2) / 40_000)
    with pytest.raises(NotAssessableError, match=r"photographed screen.*glare"):
        prepared(model, striped(HAND) + glare)


@pytest.mark.torch
def test_drawn_casts_are_refused_unless_they_barely_move_the_age(model):
    from boneage.training.synthetic_cast import with_cast

    bare, reasons = prepared(model, HAND), []
    for seed in range(6):
        try:
            covered = prepared(
                model, with_cast(HAND, bare.hand.points, np.random.default_rng(seed))
            )
        except NotAssessableError as error:
            reasons.append(str(error))
        else:
            assert model.read(covered, "M").months == pytest.approx(
                model.read(bare, "M").months, abs=4
            )
    assert sum("cast" in each for each in reasons) >= 4


@pytest.mark.parametrize("side", ["left", "right"])
def test_beside_an_oblique_view_the_pa_one_is_assessed(model, side):
    views = [HAND, cv2.resize(HAND, None, fx=0.68, fy=1)]
    film = np.hstack(views if side == "left" else views[::-1])
    across = prepared(model, film).hand.points[:, 0].mean()
    assert (across < film.shape[1] / 2) == (side == "left")


def test_of_another_hospitals_films_only_pa_hands_get_an_age(data):
    """The classifier was fitted to these. docs/model.md gives its figures for unseen films."""
    with (data / "other_hands.csv").open() as file:
        for row in csv.DictReader(file):
            result = boneage.assess(data / row["image"], sex="F")
            if row["view"] == "PA":
                assert result.bone_age_months is not None, row
            else:
                assert row["view"] in result.reason, row


def test_a_childs_real_cast_is_refused_and_a_faint_infant_is_read(data):
    cast = boneage.assess(data / "rsna/full_size/1405.jpg", sex="F")
    assert cast.reason.startswith("a cast or splint")
    infant = boneage.assess(data / "rsna/test_large/4389.jpg", sex="M")
    assert infant.bone_age_months == pytest.approx(11, abs=6)
