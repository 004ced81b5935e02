import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.images import hand_pixels

from boneage.imaging.radiograph import Radiograph
from boneage.models.alignment import tile_views
from boneage.models.geometry import View, invert, render, transform, upright_view

angles = st.floats(-np.pi, np.pi)


@pytest.fixture(scope="module")
def points(model):
    return model.prepare([Radiograph(hand_pixels())])[1].hand.points


@given(angles, st.floats(20, 900), st.booleans())
def test_every_view_follows_the_hand_however_it_lies(points, angle, side, mirrored):
    moved = transform(View(np.array([31.0, -7.0]), side, angle, mirrored).matrix(100), points)
    views = [[upright_view(each), *tile_views(each)] for each in (points, moved)]
    for before, after in zip(*views, strict=True):
        seen = transform(invert(after.matrix(64)), moved)
        assert seen == pytest.approx(transform(invert(before.matrix(64)), points), abs=1e-6)


@given(angles, st.floats(60, 400), st.booleans())
def test_a_spot_is_drawn_where_the_matrix_says(angle, side, mirrored):
    down, across = np.mgrid[:300, :200]
    spot = np.exp(-((across - 110) ** 2 + (down - 140) ** 2) / 50).astype(np.float32)
    matrix = View(np.array([104.0, 147.0]), side, angle, mirrored).matrix(64)
    picture = render(spot, matrix, 64, 0)
    centre = [(picture * axis).sum() / picture.sum() for axis in np.mgrid[:64, :64][::-1]]
    assert centre == pytest.approx(transform(invert(matrix), np.array([110, 140])), abs=0.1)
