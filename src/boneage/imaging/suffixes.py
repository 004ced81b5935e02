"""The endings of images' names. They help to find and name a file, but never say what it is."""

PICTURE_SUFFIXES = (
    ".avif",
    ".bmp",
    ".gif",
    ".j2k",
    ".jp2",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
)
_IMAGE_SUFFIXES = (*PICTURE_SUFFIXES, ".dcm", ".dicom", ".ima")


def without_suffix(name: str) -> str:
    """Any other ending stays, since a DICOM file is often named by its UID."""
    return name.rpartition(".")[0] if name.lower().endswith(_IMAGE_SUFFIXES) else name
