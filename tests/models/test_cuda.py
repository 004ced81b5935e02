"""The GPU's path. Each test is rehearsed on the CPU, and also runs on a GPU if there is one."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from rich.progress import Progress
from support import servers
from support.images import hand, hand_pixels
from support.site import Site

from boneage.errors import InputError
from boneage.imaging.radiograph import Radiograph
from boneage.models import cuda
from boneage.models.choice import ModelChoice
from boneage.models.methods import method_named, method_names, recipe_for
from boneage.models.model import Model
from boneage.models.recipe import Example
from boneage.training.distributed import Process
from boneage.training.loop import Run, fit
from boneage.training.samples import StageSamples

pytestmark = pytest.mark.torch
DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
each_device = pytest.mark.parametrize("device", DEVICES)
POSES = [hand_pixels(), hand_pixels()[:, ::-1].copy(), 255 - hand_pixels().T.copy()]


def months(model, pixels, sex):
    return model.estimate(model.prepare([Radiograph(pixels)])[1], sex).months


@pytest.mark.parametrize(
    ("device", "method"),
    [("cpu", "default"), *((each, name) for each in DEVICES[1:] for name in method_names())],
)
def test_batched_ages_in_half_precision_are_the_cpus(device, method, monkeypatch):
    if device == "cpu":
        monkeypatch.setattr(
            "boneage.models.torch_engine.usable_device", lambda _: torch.device("cpu")
        )
    gpu, cpu = Model(ModelChoice(method, device="cuda")), Model(ModelChoice(method))
    with ThreadPoolExecutor(len(POSES)) as pool:
        ages = list(pool.map(months, [gpu] * len(POSES), POSES, "MFM"))
    assert ages == pytest.approx(
        list(map(months, [cpu] * len(POSES), POSES, "MFM", strict=True)), abs=0.1
    )


@pytest.mark.servers
@each_device
def test_a_celery_worker_gives_each_of_a_batch_its_own_age(device, model, tmp_path):
    sexes = dict(enumerate("MFM"))
    images = [hand(POSES[at], PatientID=f"P{at}", PatientSex=sex) for at, sex in sexes.items()]
    with Site(tmp_path, distributed=True, env={}) as site:
        site.stop("worker")
        assert [site.offer(image) for image in images] == [0] * len(images)
        with servers.celery_worker(tmp_path, site.env | {"BONEAGE_DEVICE": device}):
            servers.eventually(lambda: all(map(site.has_both_results, images)), 120)
        ages = [
            job["result"]["bone_age_months"]
            for job in sorted(site.jobs(), key=lambda job: job["id"])
        ]
    # A record is rounded to a tenth of a month.
    assert ages == pytest.approx([months(model, POSES[at], sexes[at]) for at in sexes], abs=0.15)


@each_device
def test_training_steps_lower_the_loss(device, aligned, tmp_path, monkeypatch):
    monkeypatch.setattr("boneage.training.loop._loader_processes", lambda _: 2)
    method = method_named("default", "compact")
    (stage,) = recipe_for("default").stages(method, False, 1)
    losses = []

    def loss(network, batch):
        assert batch["tiles"].device.type == device
        value = stage.loss(network, batch)
        losses.append(value.item())
        return value

    samples = StageSamples(stage, [Example(aligned, "M", 30)], 0)
    run = Run("", 5, 2, stage.schedule, 0, Process(device), tmp_path / "checkpoint")
    fit(lambda: method.build("age", pretrained=False), samples, loss, run, Progress(disable=True))
    assert losses[-1] < 0.8 * losses[0]


@each_device
def test_the_test_kernels_run(device):
    cuda.run_kernels(cuda.usable_device(device))


@pytest.mark.parametrize(
    ("is_seen", "capability", "error", "cause"),
    [
        (False, None, None, "no GPU, and its CUDA 13.0 needs NVIDIA's driver 580"),
        (True, (7, 0), RuntimeError("no kernel image"), r"V100 \(sm_70\).*only on sm_80, sm_90"),
        (True, (9, 0), torch.OutOfMemoryError(), "no free memory"),
        (True, (9, 0), RuntimeError("busy\nadvice"), "could not run a test kernel: busy;"),
    ],
)
def test_a_gpu_that_cannot_run_is_refused_with_the_cause(
    is_seen, capability, error, cause, monkeypatch
):
    def fail(_):
        raise error

    monkeypatch.setattr(cuda, "run_kernels", fail)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: is_seen)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 99)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla V100")
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_80", "sm_90"])
    with pytest.raises(InputError, match=cause):
        Model(ModelChoice(device="cuda:98"))
