import numpy as np
import pytest
from pydicom import Dataset
from support.images import changed, hand, reread

from boneage.errors import NotAssessableError
from boneage.imaging.pixels import renderings

RAMP = np.tile(np.arange(0, 4096, 16), (128, 1))


def ramp(**header):
    image = hand()
    image.set_pixel_data(RAMP.astype(np.uint16), "MONOCHROME2", 12, generate_instance_uid=False)
    return changed(image, **header)


def shown(image):
    greys = next(renderings(reread(image)))
    return greys.pixels[0] / 65535, greys


def table(values, first=0, bits=16):
    item = Dataset()
    item.add_new("LUTDescriptor", "US", [len(values), first, bits])
    item.add_new("LUTData", "OW", np.asarray(values, "<u2").tobytes())
    return [item]


@pytest.mark.parametrize(
    ("photometric", "shape", "inverted", "contradictory"),
    [
        ("MONOCHROME2", ..., False, False),
        ("MONOCHROME2", "IDENTITY", False, False),
        ("MONOCHROME2", "INVERSE", True, True),
        ("MONOCHROME1", ..., True, False),
        ("MONOCHROME1", "", True, False),
        ("MONOCHROME1", "INVERSE", True, False),
        ("MONOCHROME1", "IDENTITY", False, True),
    ],
)
def test_greys_are_inverted_at_most_once(photometric, shape, inverted, contradictory):
    row, greys = shown(ramp(PhotometricInterpretation=photometric, PresentationLUTShape=shape))
    assert (row[0], row[-1]) == ((1, 0) if inverted else (0, 1))
    assert bool(greys.warnings) == contradictory


WHOLE_RAMP = pytest.approx(np.linspace(0, 1, 256), abs=0.012)
LEVELS = np.arange(4096)


@pytest.mark.parametrize(
    "voi",
    [
        {"WindowCenter": 1500, "WindowWidth": 2000},
        {"WindowCenter": [1500, 2048], "WindowWidth": [2000, 4096]},
        {"WindowCenter": 1500, "WindowWidth": 2000, "VOILUTFunction": "SIGMOID"},
        {"RescaleSlope": 2, "RescaleIntercept": -1000, "WindowCenter": 3096, "WindowWidth": 2048},
        {"VOILUTSequence": table(LEVELS.clip(0, 3800))},
        {"VOILUTSequence": table(LEVELS.clip(500, None))},
        {"VOILUTSequence": table(LEVELS[:2000], first=500)},
        {"VOILUTSequence": table(60000 / (1 + np.exp((1500 - LEVELS) / 400)))},
    ],
    ids=lambda voi: "-".join(voi),
)
def test_no_grey_is_lost_to_a_window_or_a_table(voi):
    (only,) = renderings(reread(ramp(**voi)))
    assert only.pixels[0] / 65535 == WHOLE_RAMP


@pytest.mark.parametrize("padding", [-32768, 32767])
def test_padding_far_outside_the_greys_takes_none_of_their_contrast(padding):
    image = hand()
    padded = np.pad(RAMP, [(0, 32), (0, 0)], constant_values=padding)
    image.set_pixel_data(padded.astype(np.int16), "MONOCHROME2", 16)
    assert shown(image)[0][[0, 64, 128]] == pytest.approx([0, 0.25, 0.5], abs=0.02)


def test_a_modality_table_is_applied():
    assert 1 - shown(ramp(ModalityLUTSequence=table(LEVELS[::-1])))[0] == WHOLE_RAMP


def test_a_voi_table_is_preferred_and_scaled_by_its_actual_range():
    declared_16_bits_using_10 = table(LEVELS**1.5 // 257)
    row, greys = shown(
        ramp(VOILUTSequence=declared_16_bits_using_10, WindowCenter=9, WindowWidth=99)
    )
    assert greys.voi == "lut"
    assert row[[0, 64, 255]] == pytest.approx([0, 0.125, 1], abs=0.005)


@pytest.mark.parametrize(
    "broken",
    [
        {"RescaleSlope": None, "RescaleIntercept": None},
        {"RescaleSlope": 0, "RescaleIntercept": 0},
        {"VOILUTSequence": [Dataset()]},
        {"VOILUTSequence": table([7] * 4096)},
        {"ModalityLUTSequence": [Dataset()]},
        {"WindowCenter": None, "WindowWidth": None},
        {"WindowCenter": 100, "WindowWidth": 0},
        {"WindowCenter": 60000, "WindowWidth": 100},
        {"WindowWidth": 100},
    ],
    ids=str,
)
def test_broken_lookups_count_as_absent(broken):
    row, greys = shown(ramp(**broken))
    assert greys.voi == "percentiles"
    assert row[[0, 64, 128]] == pytest.approx([0, 0.25, 0.5], abs=0.01)


def test_signed_pixels_keep_their_order():
    image = hand()
    image.set_pixel_data((RAMP * 16 - 32768).astype(np.int16), "MONOCHROME2", 16)
    assert shown(image)[0][[0, 64, 128]] == pytest.approx([0, 0.25, 0.5], abs=0.01)


def test_colour_becomes_grey():
    image = hand()
    image.set_pixel_data(np.dstack([RAMP // 16] * 3).astype(np.uint8), "RGB", 8)
    assert shown(image)[0][[0, 64, 128]] == pytest.approx([0, 0.25, 0.5], abs=0.01)


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        ({"PixelData": bytes(RAMP.size * 2)}, "flat"),
        ({"PixelData": bytes(100)}, "cannot be decoded"),
        ({"PixelData": ...}, "no pixel data"),
        ({"Rows": 32}, "too small"),
        ({"Rows": 60000, "Columns": 60000}, "over the limit"),
        ({"Rows": ...}, "cannot be decoded"),
        ({"NumberOfFrames": 2}, "several frames"),
        ({"PixelSpacing": [0.1, 0.1], "PixelAspectRatio": [4, 3]}, "different shapes"),
        ({"PixelAspectRatio": [100, 1]}, "more oblong than"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_unusable_pixels_are_refused_with_the_cause(header, reason):
    with pytest.raises(NotAssessableError, match=reason):
        shown(ramp(**header))


def measures(spacing):
    group, item = Dataset(), Dataset()
    item.PixelSpacing, group.PixelMeasuresSequence = spacing, [item]
    return [group]


@pytest.mark.parametrize(
    ("header", "aspect"),
    [
        ({"ImagerPixelSpacing": [0.13, 0.1]}, 1.3),
        ({"PixelSpacing": [0.1, 0.125]}, 0.8),
        ({"NominalScannedPixelSpacing": [0.2, 0.1]}, 2),
        ({"PixelAspectRatio": [4, 3]}, 4 / 3),
        ({"SharedFunctionalGroupsSequence": measures([0.13, 0.1])}, 1.3),
        ({"DetectorElementSpacing": [0.1, 0.1], "DetectorBinning": [2, 1]}, 2),
        ({"DetectorElementSpacing": [0.2, 0.1], "ImagerPixelSpacing": [0.2, 0.2]}, 1),
        ({"PixelSpacing": [0.117, 0.09], "ImagerPixelSpacing": [0.13, 0.1]}, 1.3),
        ({"PixelSpacing": [0, 0], "PixelAspectRatio": [13, 10]}, 1.3),
        ({"PixelAspectRatio": [1, 1], "ImagerPixelSpacing": [0.13, 0.1]}, 1.3),
        ({"PixelSpacing": 0.1, "ImagerPixelSpacing": None}, 1),
    ],
    ids=lambda each: "-".join(each) if isinstance(each, dict) else "",
)
def test_oblong_pixels_are_made_square_and_places_stay_in_source_pixels(header, aspect):
    y, x = np.mgrid[:400, :600] + 0.5
    circle = np.hypot(x - 400, (y - 150) * aspect) < 100
    square = next(renderings(reread(hand(circle.astype(float), **header)), 150))
    weights, places = square.pixels.ravel(), np.indices(square.pixels.shape)[::-1].reshape(2, -1)
    centre = np.average(places, axis=1, weights=weights)
    across, down = np.diag(np.cov(places, aweights=weights))
    assert across == pytest.approx(down, rel=0.01)
    assert square.to_source(centre) == pytest.approx([400, 150], abs=0.2)
    assert square.from_source(np.array([400, 150])) == pytest.approx(centre, abs=0.2)
    assert square.size == pytest.approx((600, 400), abs=4)
    assert square.pixel_aspect == pytest.approx(aspect, rel=0.005)
