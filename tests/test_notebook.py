import pickle
from dataclasses import fields, replace
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support.images import encoded, hand, hand_pixels, no_hand

import boneage
from boneage.api import result as kept
from boneage.clinical.anatomy import REGIONS
from boneage.models.method import Prediction
from boneage.models.region_shares import region_map, region_shares

PIXELS = hand_pixels(4)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    path = tmp_path_factory.mktemp("notebook") / "hand.png"
    Image.fromarray(PIXELS).save(path)
    return boneage.assess(path, sex="M")


def test_every_form_of_an_image_gives_the_files_age(clean):
    saved = BytesIO()
    Image.fromarray(PIXELS).save(saved, "PNG")
    forms = [
        PIXELS,
        PIXELS / 255,
        PIXELS.astype(np.int64)[None] * 16 - 1000,
        np.dstack([PIXELS] * 3),
        Image.open(clean.source),
        saved.getvalue(),
        saved,
    ]
    ages = [boneage.assess(each, sex="M").bone_age_months for each in forms]
    assert ages == pytest.approx([clean.bone_age_months] * len(forms), abs=0.11)
    assert boneage.assess(b"no image").status == "error"
    with pytest.raises(boneage.InputError, match=r"shape \(5, 9, 9\)"):
        boneage.assess(np.zeros((5, 9, 9)))


def test_numpy_and_pandas_dates():
    days = {"birth_date": np.datetime64("2016-06-01", "ns"), "study_date": pd.Timestamp(2026, 6, 1)}
    assert boneage.assess(encoded(hand(PIXELS)), **days).chronological_age_months == 120


def test_many_go_into_a_data_frame_in_order_past_bad_ones(clean):
    children = pd.DataFrame(
        {
            "image": [clean.source, "absent.png", clean.source, clean.source],
            "sex": ["F", "M", "X", "M"],
            "born": pd.to_datetime(["2016-06-01", None, None, None]),
            "cm": pd.array([140, None, None, None], "Int64"),
        },
        index=[9, 3, 1, 0],
    )
    details = {"sex": children.sex, "birth_date": children.born, "height_cm": children.cm}
    records = pd.DataFrame(boneage.assess_many(children.image, study_date="2026-06-01", **details))
    assert list(records) == [each.name for each in fields(boneage.Assessment)]
    assert list(records.status) == ["assessed", "error", "error", "assessed"]
    assert list(records.source) == list(children.image)
    assert (records.chronological_age_months[0], records.height_cm[0]) == (120, 140)
    assert records.bone_age_months[3] == clean.bone_age_months
    with pytest.raises(boneage.InputError, match="sex has 1 values"):
        boneage.assess_many(children.image, sex=["M"])
    with pytest.raises(boneage.InputError, match="list or column of images"):
        boneage.assess_many(np.dstack([PIXELS] * 3))


def test_the_distribution_has_the_bone_age_as_its_mean(clean):
    ages, probabilities = pickle.loads(pickle.dumps(clean)).distribution()
    assert probabilities.sum() == pytest.approx(1, abs=1e-5)
    assert ages @ probabilities == pytest.approx(clean.bone_age_months, abs=0.06)


def test_a_region_that_alone_is_read_has_the_whole_share(aligned):
    radius = region_map(aligned) == REGIONS.index("radius")

    class ReadsTheRadius:
        weights = None

        @property
        def method(self):
            return self

        def read(self, weights, hand, sex):
            return Prediction(hand.pixels[radius].std())

    found = region_shares(ReadsTheRadius(), aligned, "M")
    assert (found.names[0], found.shares[0], found.shares[1:].sum()) == ("radius", 1, 0)
    assert found.shifts_months[0] > 0


def test_a_result_never_shows_another_image(clean, monkeypatch):
    with pytest.raises(boneage.InputError, match="has changed"):
        replace(clean, bone_age_months=50).overlay()
    monkeypatch.setattr(kept, "_MOST_KEPT_BYTES", 1)
    older, newer = boneage.assess(no_hand()), boneage.assess(no_hand())
    assert newer.overlay().width == 1200
    with pytest.raises(boneage.InputError, match="no longer in memory"):
        older.overlay()
