"""Time the training loop, in hands a second, for each network of each compact preset.

Usage: python benchmarks/training.py MANIFEST.csv [DEVICE]
"""

import sys
import tempfile
import time
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from boneage.models.methods import method_named, method_names, recipe_for
from boneage.models.recipe import Example, Stage
from boneage.training.average_hand import aligned_hands
from boneage.training.distributed import Process
from boneage.training.loop import Run, fit
from boneage.training.manifest import read_manifest
from boneage.training.samples import StageSamples

STEPS, WARM_UP = 14, 4
QUIET = Progress(console=Console(quiet=True), disable=True)


def hands_a_second(name: str, stage: Stage, examples: list[Example], device: str) -> float:
    starts = []

    def loss(*words: object) -> object:
        starts.append(time.perf_counter())
        return stage.loss(*words)

    with tempfile.TemporaryDirectory() as folder:
        network = method_named(name, "compact").build(stage.network, pretrained=False)
        run = Run(
            "",
            STEPS,
            stage.schedule.batch,
            stage.schedule,
            0,
            Process(device),
            Path(folder, "checkpoint"),
        )
        fit(lambda: network, StageSamples(stage, examples, 0), loss, run, QUIET)
    return stage.schedule.batch * (STEPS - 1 - WARM_UP) / (starts[-1] - starts[WARM_UP])


def main(manifest: Path, device: str = "cpu") -> None:
    hands = aligned_hands(read_manifest(manifest)[:64], QUIET)
    examples = [Example(hand, "M", 120) for hand in hands]
    for name in method_names():
        for stage in recipe_for(name).stages(method_named(name, "compact"), False, len(hands)):
            print(f"{name}, {stage.network}: {hands_a_second(name, stage, examples, device):.0f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
