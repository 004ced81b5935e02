from io import BytesIO

import numpy as np
import pytest
from PIL import ExifTags, Image
from support.compression import picture
from support.images import hand_pixels

from boneage.errors import InputError
from boneage.imaging.pixels import renderings
from boneage.imaging.reading import read_stream

GREYS = hand_pixels(8)


def read(content):
    return next(renderings(read_stream(BytesIO(content))))


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *(("PNG", mode) for mode in ("L", "LA", "RGB", "RGBA", "P")),
        *(("TIFF", mode) for mode in ("L", "RGB", "CMYK", "I", "F")),
        *((kind, "L") for kind in ("BMP", "GIF", "JPEG2000", "PPM", "PCX", "TGA", "SGI")),
        ("QOI", "RGB"),
    ],
)
def test_a_lossless_picture_gives_its_very_greys(kind, mode):
    assert np.array_equal(read(picture(GREYS, kind, mode)).pixels, GREYS)


@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "AVIF"])
def test_a_lossy_picture_comes_close(kind):
    assert np.abs(read(picture(GREYS, kind, "RGB", quality=95)).pixels - GREYS).mean() < 1.5


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [("PNG", "<u2"), ("TIFF", "<u2"), ("TIFF", ">u2"), ("PPM", "<u2"), ("JPEG2000", "<u2")],
)
def test_sixteen_bits_are_kept(kind, dtype):
    words = (GREYS * np.uint16(200)).astype(dtype)
    assert np.array_equal(read(picture(words, kind)).pixels, words)


def test_a_sample_that_is_no_number_is_black():
    floats = np.where(GREYS > 50, GREYS, np.nan).astype(np.float32)
    assert np.array_equal(read(picture(floats, "TIFF")).pixels, np.nan_to_num(floats))


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "BMP"])
def test_oblong_pixels_are_made_square(kind):
    found = read(picture(np.repeat(GREYS, 2, axis=1), kind, dpi=(600, 300), quality=97))
    assert np.abs(found.pixels - GREYS).mean() < 1
    assert found.size == (2 * GREYS.shape[1], GREYS.shape[0])


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF"])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_picture_is_turned_as_a_viewer_turns_it(kind, mode):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    stored = np.repeat(np.rot90(GREYS), 2, axis=1)
    found = read(picture(stored, kind, mode, exif=exif, dpi=(600, 300), quality=97))
    assert np.abs(found.pixels - GREYS).mean() < 1


def test_a_preview_is_passed_over_but_a_second_page_is_not():
    def with_page(page):
        return picture(GREYS, "TIFF", save_all=True, append_images=[Image.fromarray(page)])

    assert np.array_equal(read(with_page(GREYS[::4, ::4])).pixels, GREYS)
    with pytest.raises(InputError, match="several pages"):
        read(with_page(GREYS))


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_jpeg_that_was_cut_and_given_an_end_is_an_error(mode, progressive):
    whole = picture(GREYS, "JPEG", mode, progressive=progressive)
    assert read(whole).pixels.shape == GREYS.shape
    with pytest.raises(InputError, match=r"truncated|cut short"):
        read(whole[: len(whole) // 2] + b"\xff\xd9")


def test_a_picture_of_several_bands_is_reduced_without_seams():
    large = np.random.default_rng(0).integers(0, 256, (3301, 3002), np.uint8)
    expected = large[:3300, :3000].reshape(1100, 3, 1000, 3).mean(axis=(1, 3))
    assert np.allclose(read(picture(large, "BMP")).pixels, expected, atol=0.01)
