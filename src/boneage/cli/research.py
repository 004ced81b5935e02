"""The commands that calibrate, train and export models."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from boneage.cli import options
from boneage.cli.terminal import progress_bars, remark, say, say_table
from boneage.clinical.subject import parse_sex
from boneage.models.choice import DEFAULT_METHOD, ModelChoice, require_torch

if TYPE_CHECKING:
    from boneage.training.manifest import Case

Manifest = Annotated[
    Path, Argument(metavar="MANIFEST", help="CSV or Excel: images, with ages or reports.")
]
Images = Annotated[
    Path | None, Option(metavar="DIR", help="Where the images are, if not beside the manifest.")
]
Out = Annotated[
    Path, Option(metavar="DIR", help="For the result. Run again, it resumes from here.")
]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Fixes every random choice.")]
TrainingDevice = Annotated[
    str | None, Option("--device", help="cpu, cuda or cuda:N; a GPU by default, if there is one.")
]


def read_cases(
    manifest: Path,
    images: Path | None,
    columns: list[str] | None = None,
    sheet: str | None = None,
    *,
    by: str | None = None,
    aloud: bool = True,
) -> list[Case]:
    from boneage.tables.table import Layout
    from boneage.training.manifest import read_manifest

    def set_aside(fault: str) -> None:
        if aloud:
            remark(f"Set aside: {fault}")

    return read_manifest(manifest, images, set_aside, Layout(columns or (), sheet), by)


def calibrate(
    manifest: Manifest,
    out: Annotated[Path, Option(metavar="DIR", help="For the new bundle.")],
    images: Images = None,
    column: options.Columns = None,
    sheet: options.Sheet = None,
    method: options.Method = None,
    model: options.Model = None,
    device: options.Device = None,
    config: options.Config = None,
) -> None:
    """Fit a model's bias and interval to your own labels, without training it."""
    from boneage.settings import load_settings
    from boneage.training.calibration import recalibrate

    choice = ModelChoice.of(load_settings(config, method=method, model=model, device=device))
    with progress_bars() as progress:
        card = recalibrate(choice, read_cases(manifest, images, column, sheet), out, progress)
    offsets = card.calibration.offsets_months
    say(f"The offset is {offsets['M']:+.1f} months for boys and {offsets['F']:+.1f} for girls.")
    say(f"Wrote model {card.version} to {out}. Use it with --model {out}")


def train(
    manifest: Manifest,
    out: Out,
    method: Annotated[str, Option(metavar="NAME", help="The method to train.")] = DEFAULT_METHOD,
    preset: Annotated[str, Option(metavar="compact|paper", help="Its size.")] = "compact",
    val: Annotated[
        Path | None, Option(metavar="FILE", help="A validation manifest; else a tenth is held out.")
    ] = None,
    images: Images = None,
    column: options.Columns = None,
    sheet: options.Sheet = None,
    epochs: Annotated[
        int | None, Option(min=1, metavar="N", help="Passes over the images; else the preset's.")
    ] = None,
    batch: Annotated[
        int | None, Option(min=2, max=4096, metavar="N", help="Hands a step; else the preset's.")
    ] = None,
    rate: Annotated[
        float | None, Option(min=1e-7, max=1, metavar="R", help="Of learning; else the preset's.")
    ] = None,
    changes: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting of the method.")
    ] = None,
    seed: Seed = 0,
    device: TrainingDevice = None,
    start: Annotated[
        str, Option(help="First weights: imagenet, random, shipped, default, or a folder.")
    ] = "imagenet",
    locator: Annotated[
        Path | None, Option(metavar="DIR", help="From train-locator, in place of the shipped one.")
    ] = None,
) -> None:
    """Train a model, and write it as a bundle for --model."""
    require_torch("training")
    from boneage.models.torch_engine import training_device
    from boneage.training import train as training
    from boneage.training.distributed import process_group

    settings = dict(each.partition("=")[::2] for each in changes or ())
    options = training.Options(method, preset, epochs, rate, seed, start, locator, settings, batch)
    with process_group(training_device(device)) as process, progress_bars() as progress:
        cases = read_cases(manifest, images, column, sheet, aloud=process.is_main)
        held_out = read_cases(val, images, column, aloud=process.is_main) if val else None
        card = training.train(cases, held_out, out, options, process, progress)
    if card:
        say(f"Wrote model {card.version} to {out}. Use it with --model {out}")


def train_locator(
    manifest: Manifest,
    regions: Annotated[Path, Option(metavar="DIR", help="Holds bones.csv and joints.csv.")],
    not_hands: Annotated[Path, Option(metavar="FILE", help="A table of other body parts.")],
    out: Out,
    images: Images = None,
    steps: Annotated[int, Option(min=1, metavar="N", help="Of 16 pictures each.")] = 5000,
    seed: Seed = 0,
    device: TrainingDevice = None,
    pretrained: Annotated[bool, Option(help="Start from ImageNet weights.")] = True,
) -> None:
    """Train the network that finds the bones, for train --locator."""
    require_torch("training")
    from boneage.models.torch_engine import training_device
    from boneage.training import train_locator as training
    from boneage.training.manifest import read_manifest

    with progress_bars() as progress:
        training.train_locator(
            training.labelled_hands(read_manifest(manifest, images), regions),
            training.other_body_parts(not_hands),
            out,
            steps=steps,
            seed=seed,
            device=training_device(device),
            pretrained=pretrained,
            progress=progress,
        )
    say(f"Wrote the locator to {out}. Use it with boneage train --locator {out}")


def train_projection(
    manifest: Manifest,
    films: Annotated[Path, Option(metavar="FILE", help="A table of `image` and `view`.")],
    not_hands: Annotated[Path, Option(metavar="FILE", help="A table of other body parts.")],
    out: Annotated[Path, Option(metavar="DIR")],
    images: Images = None,
    hands: Annotated[int, Option(min=10, metavar="N", help="To take from the manifest.")] = 1000,
    seed: Seed = 0,
) -> None:
    """Train the classifier of PA, oblique and cast films, which the package ships."""
    require_torch("training")
    from boneage.training import train_projection as training
    from boneage.training.train_locator import other_body_parts

    others = other_body_parts(not_hands)
    samples = training.samples_of(read_cases(manifest, images), films, others, hands, seed)
    with progress_bars() as progress:
        counts = training.train_projection(samples, out, progress)
    rows = [[*pair, str(count)] for pair, count in sorted(counts.items())]
    say_table(["Label", "Class, when left out", "Films"], rows)
    say(f"Wrote the classifier to {out}")


def export_monai(
    out: Annotated[Path, Option(metavar="DIR", help="For the MONAI bundle.")],
    method: options.Method = None,
    model: options.Model = None,
) -> None:
    """Write a model as a MONAI bundle."""
    require_torch("exporting")
    from boneage.models.bundle import Bundle
    from boneage.training.monai_bundle import export

    bundle = Bundle.chosen(ModelChoice(method, model))
    export(bundle, out)
    say(f"Wrote model {bundle.card.version} to {out}. Its docs/README.md says how to run it.")


def average_hand(
    manifest: Manifest,
    sex: Annotated[str, Option(metavar="M|F")],
    months: Annotated[float, Option(metavar="N", help="The label of the hands to average.")],
    out: Annotated[Path, Option(metavar="FILE.png")],
    images: Images = None,
) -> None:
    """Make a synthetic hand, the average of all of one sex and bone age."""
    from boneage.training import average_hand as averaging

    wanted = (parse_sex(sex), months)
    cases = [case for case in read_cases(manifest, images) if (case.sex, case.months) == wanted]
    with progress_bars() as progress:
        hands = averaging.aligned_hands(cases, progress)
    averaging.average_hand(hands).save(out, "PNG", optimize=True)
    say(f"Wrote the average of {len(hands)} hands to {out}")


def atlas(
    manifest: Manifest, out: Annotated[Path, Option(metavar="DIR")], images: Images = None
) -> None:
    """Make the console's synthetic hands, one for each Greulich-Pyle standard with enough."""
    from boneage.training.average_hand import write_atlas

    with progress_bars() as progress:
        count = write_atlas(read_cases(manifest, images), out, progress)
    say(f"Wrote {count} synthetic hand(s) to {out}")
