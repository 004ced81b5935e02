"""Any picture that Pillow opens, as greys."""

import warnings
from functools import cache
from io import BytesIO
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from boneage.errors import InputError, NotAssessableError
from boneage.imaging import code_streams
from boneage.imaging.header import MALFORMED
from boneage.imaging.limits import MAX_COMPRESSED_BYTES, MAX_PIXELS, why_too_large
from boneage.imaging.pixel_shape import is_plausible
from boneage.imaging.radiograph import Array, Radiograph
from boneage.imaging.resampling import BAND_PIXELS, squared

_UNKNOWN_KIND = (
    "the file is of no accepted kind: give a DICOM image, or a picture such as PNG, JPEG, TIFF, "
    "BMP or WebP"
)
_DAMAGED = "the picture is truncated or damaged"
_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*")
# EPS is a program, which Pillow has Ghostscript run. The next four wrap another picture, whose size
# is not known until it is decoded. Pillow recognises the rest, and cannot decode them.
_NOT_OPENED = {"EPS", "BLP", "ICNS", "ICO", "IPTC", "BUFR", "GRIB", "HDF5", "MPEG", "WMF"}
# Their decoders need little more memory than the picture itself.
_LEAN_FORMATS = ("BMP", "GIF", "JPEG", "MPO", "PNG")
_JPEG_FORMATS = ("JPEG", "MPO")
_WORD_MODES = ("I;16", "I;16L", "I;16B", "I;16N")
# A 50-megapixel camera writes a little more than that.
_MOST_COLOUR_PIXELS = 52_000_000
_MOST_GREY_TIFF_PIXELS = 52_000_000
_MOST_OTHER_PIXELS = 25_000_000
_MOST_COLOUR_JPEG_2000_PIXELS = 16_000_000
_QUARTER_TURNS = (5, 6, 7, 8)
# As Pillow weighs red, green and blue (ITU-R BT.601).
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def read_picture(file: BinaryIO) -> Radiograph:
    is_marked = file.read(4).startswith(_SIGNATURES)
    file.seek(0)
    try:
        with warnings.catch_warnings(action="ignore"):
            return _read(file)
    except UnidentifiedImageError:
        raise InputError(_DAMAGED if is_marked else _UNKNOWN_KIND) from None
    except Image.DecompressionBombError:
        raise InputError(f"the image is over the limit of {MAX_PIXELS:,} pixels") from None
    except NotAssessableError as error:
        raise InputError(str(error)) from None
    except (*MALFORMED, SyntaxError):
        raise InputError(_DAMAGED) from None


def radiograph_of(image: Image.Image | Array) -> Radiograph:
    """From a picture that is already in memory, or from an array of greys or of RGB."""
    picture = image if isinstance(image, Image.Image) else _picture_of(image)
    return _as_shown(_in_greys(picture), _pixel_aspect(picture))


def _picture_of(array: Array) -> Image.Image:
    if array.dtype == np.uint8:
        return Image.fromarray(array)
    greys = array[..., :3] @ _LUMA if array.ndim == 3 else array
    return Image.fromarray(greys.astype(np.float32))


@cache
def _formats() -> list[str]:
    """The common ones first, and last TGA, which has no signature and takes much for its own."""
    Image.init()
    in_order = dict.fromkeys([*_LEAN_FORMATS, "TIFF", *sorted(Image.OPEN.keys() - {"TGA"}), "TGA"])
    return [name for name in in_order if name in Image.OPEN and name not in _NOT_OPENED]


def _read(file: BinaryIO) -> Radiograph:
    picture: Image.Image = Image.open(file, formats=_formats())
    _check_size(picture, file)
    _check_single(picture)
    aspect, kind = _pixel_aspect(picture), picture.format
    # Under the same name, so that the colours are freed.
    picture = _in_greys(picture)
    if kind in _JPEG_FORMATS:
        _check_whole_jpeg(picture, file)
    return _as_shown(picture, aspect)


def _as_shown(picture: Image.Image, aspect: float) -> Radiograph:
    """Boxes refer to the picture as a viewer shows it."""
    ImageOps.exif_transpose(picture, in_place=True)
    pixels, squeeze = squared(_array(picture), aspect)
    return Radiograph(pixels, squeeze=squeeze)


def _check_size(picture: Image.Image, file: BinaryIO) -> None:
    most, sizes = _most_pixels(picture), [picture.size]
    if isinstance(picture, TiffImagePlugin.TiffImageFile):
        # A tile is decoded whole, however little of it lies in the picture.
        tags = (TiffImagePlugin.TILEWIDTH, TiffImagePlugin.TILELENGTH)
        width, height = (int(picture.tag_v2.get(tag, 0)) for tag in tags)
        sizes.append((width, height))
    for size in sizes:
        if reason := why_too_large(*size, most):
            raise InputError(reason)
    if picture.format not in ("BMP", "PNG", "TIFF") and file.seek(0, 2) > MAX_COMPRESSED_BYTES:
        raise InputError(f"the picture is over the limit of {MAX_COMPRESSED_BYTES // 2**20} MiB")
    if picture.format == "JPEG2000":
        file.seek(0)
        frame = code_streams.jpeg_2000_frame(file.read())
        if (frame.columns, frame.rows) != picture.size:
            raise InputError(_DAMAGED)


def _most_pixels(picture: Image.Image) -> int:
    is_grey = picture.mode in ("1", "L", "P", *_WORD_MODES)
    if picture.format == "JPEG2000" and not is_grey:
        return _MOST_COLOUR_JPEG_2000_PIXELS
    # A TIFF's one strip, of up to eight bytes a pixel, is unpacked beside the picture.
    if picture.format == "TIFF":
        return _MOST_GREY_TIFF_PIXELS if is_grey else _MOST_OTHER_PIXELS
    if picture.format not in _LEAN_FORMATS or picture.mode == "CMYK":
        return _MOST_OTHER_PIXELS
    return MAX_PIXELS if is_grey else _MOST_COLOUR_PIXELS


def _check_single(picture: Image.Image) -> None:
    """A camera's further pictures, an editor's layers and a smaller page are of the same hand."""
    if picture.format in ("MPO", "PSD") or not getattr(picture, "is_animated", False):
        return
    if picture.format == "TIFF":
        width = picture.width
        picture.seek(1)
        is_preview = picture.width <= width / 2
        picture.seek(0)
        if is_preview:
            return
    raise InputError("the picture has several pages or frames; save the radiograph alone")


def _pixel_aspect(picture: Image.Image) -> float:
    """From its resolution across and down. Some programs write nonsense there."""
    names = ("dpi", "aspect", "resolution", "jfif_density")
    across, down = next((picture.info[name] for name in names if name in picture.info), (1, 1))
    aspect = float(across) / float(down) if down else 1.0
    if not is_plausible(aspect):
        return 1.0
    is_turned = picture.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
    return 1 / aspect if is_turned else aspect


def _in_greys(picture: Image.Image) -> Image.Image:
    picture.load()
    if picture.mode in ("L", "I", "F", *_WORD_MODES):
        return picture
    return picture.getchannel("L") if picture.mode == "LAB" else picture.convert("L")


def _check_whole_jpeg(greys: Image.Image, file: BinaryIO) -> None:
    ends_in_mid_grey = greys.getpixel((greys.width - 1, greys.height - 1)) == 128
    if not (ends_in_mid_grey or greys.info.get("progressive")):
        return
    file.seek(0)
    stream = file.read()
    frame = code_streams.jpeg_frame(stream)
    noisy = code_streams.with_noise_at_the_end(stream, frame)
    del stream
    if _in_greys(Image.open(BytesIO(noisy), formats=["JPEG"])).tobytes() != greys.tobytes():
        raise InputError(_DAMAGED)


def _array(greys: Image.Image) -> Array:
    """In a type that OpenCV takes. Band by band, as Pillow would hold two more copies of it all."""
    dtype = (
        np.uint8 if greys.mode == "L" else np.uint16 if greys.mode in _WORD_MODES else np.float32
    )
    pixels = np.empty((greys.height, greys.width), dtype)
    step = BAND_PIXELS // greys.width
    for top in range(0, greys.height, step):
        band = np.asarray(greys.crop((0, top, greys.width, min(top + step, greys.height))))
        is_float = greys.mode == "F"
        pixels[top : top + step] = np.nan_to_num(band, posinf=0, neginf=0) if is_float else band
    return pixels
