"""`boneage demo`."""

import textwrap
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from boneage.cli import options
from boneage.cli.terminal import say
from boneage.clinical.subject import Subject


def demo(
    image: Annotated[
        Path | None, Argument(help="Your own DICOM file or picture, in place of a synthetic hand.")
    ] = None,
    sex: options.Sex = None,
    birth_date: options.BirthDate = None,
    study_date: options.StudyDate = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where results go.")] = Path("boneage-demo"),
) -> None:
    """Send a hand from a stand-in PACS to the node, on loopback, and show what comes back."""
    from PIL import Image

    from boneage.demo.round_trip import demo_image, round_trip
    from boneage.worker.file_pool import reserve

    source = demo_image(image, Subject.parse(sex, birth_date, study_date))
    out.mkdir(parents=True, exist_ok=True)
    say(f"Sending {image or 'a synthetic hand'} from a stand-in PACS to the node...")
    trip = round_trip(source)
    say(
        f"The SR and the overlay were back in the study after {trip.seconds:.1f} s. The SR reads:\n"
    )
    for item in trip.sr.ContentSequence[-1].ContentSequence:
        for line in item.TextValue.splitlines():
            say(textwrap.fill(line, 92, initial_indent="  ", subsequent_indent="    "))
    stem = reserve(out, "hand")
    Image.fromarray(trip.overlay.pixel_array).save(f"{stem}-overlay.png")
    trip.sr.save_as(f"{stem}-sr.dcm", enforce_file_format=True)
    trip.overlay.save_as(f"{stem}-overlay.dcm", enforce_file_format=True)
    say(f"\nSaved the overlay as {stem}-overlay.png, with both DICOM objects beside it.")
