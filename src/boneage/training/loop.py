"""Train one network with MONAI's trainer: seeded, resumable, on a CPU, a GPU or several."""

import gc
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.data.dataloader import DataLoader
from monai.data.dataset import Dataset
from monai.engines.trainer import SupervisedTrainer
from monai.engines.utils import IterationEvents
from monai.handlers.lr_schedule_handler import LrScheduleHandler
from monai.utils.enums import CommonKeys
from monai.utils.misc import set_determinism
from rich.progress import Progress
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import LambdaLR
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from boneage.errors import InputError
from boneage.models.choice import cores
from boneage.models.geometry import Array
from boneage.models.recipe import Batch, Loss
from boneage.models.schedule import Schedule
from boneage.training.checkpoint import Checkpoint
from boneage.training.distributed import Process
from boneage.training.optimisers import optimisers_for

_CHECKPOINT_SECONDS = 60
_VALIDATION_SECONDS = 1200
_LARGEST_GRADIENT = 5
_MOST_LOADERS = 8
Samples = Callable[[int], dict[str, Array]]


@dataclass(frozen=True)
class Run:
    """`identity` names its data and settings; a checkpoint of another run is refused."""

    identity: str
    steps: int
    batch: int
    schedule: Schedule
    seed: int
    process: Process
    checkpoint: Path
    memory: Mapping[str, Tensor] = field(default_factory=dict)


class _WithLoss(nn.Module):
    """A network with its loss, which may call it several times, as one distributed step."""

    def __init__(self, network: nn.Module, loss: Loss, device: torch.device) -> None:
        super().__init__()
        self.network, self.loss, self.device = network, loss, device

    def forward(self, batch: Batch) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=_has_bfloat16(self.device)):
            return self.loss(self.network, batch)


def fit(
    build: Callable[[], nn.Module],
    samples: Samples,
    loss: Loss,
    run: Run,
    progress: Progress,
    validate: Callable[[nn.Module], str] | None = None,
) -> nn.Module:
    """Train a network and return the moving average of its weights, on the CPU.

    `samples` gives a sample by its number. Now and then `validate` is asked for a line about the
    averaged network.
    """
    # An earlier stage's trainer refers to itself, and would keep its network and optimisers.
    gc.collect()
    set_determinism(run.seed)
    device = torch.device(run.process.device)
    network = build().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    average = AveragedModel(network, multi_avg_fn=_moving_average, use_buffers=True).eval()
    optimisers = optimisers_for(network, run.schedule)
    parts = [network, average, *optimisers]
    checkpoint = Checkpoint(run.checkpoint, run.identity, parts, run.memory)
    done = checkpoint.restore()
    if done >= run.steps:
        return average.module.cpu()
    trainer = _trainer(_WithLoss(network, loss, device), optimisers, samples, run, done)
    trainer.add_event_handler(
        IterationEvents.MODEL_COMPLETED, lambda: average.update_parameters(network)
    )
    task = progress.add_task("Training", total=run.steps, completed=done)
    losses: list[float] = []

    @trainer.on(Events.ITERATION_COMPLETED)
    def note() -> None:
        losses.append(trainer.state.output[CommonKeys.LOSS].item())
        progress.advance(task)

    def save() -> None:
        step = done + trainer.state.iteration
        checkpoint.save(step)
        if losses:
            progress.log(f"step {step} of {run.steps}: loss {np.mean(losses):.3f}")
        losses.clear()

    if run.process.is_main:
        trainer.add_event_handler(_every(_CHECKPOINT_SECONDS) | Events.COMPLETED, save)
        if validate:
            trainer.add_event_handler(
                _every(_VALIDATION_SECONDS), lambda: progress.log(validate(average.module))
            )
    trainer.run()
    progress.remove_task(task)
    return average.module.cpu()


def _trainer(
    with_loss: _WithLoss,
    optimisers: Sequence[torch.optim.Optimizer],
    samples: Samples,
    run: Run,
    done: int,
) -> SupervisedTrainer:
    """For the steps that are left, as one epoch."""

    def prepare_batch(batch: Batch, device: torch.device, *_: object) -> tuple[Batch, None]:
        step = done + trainer.state.iteration - 1
        torch.manual_seed(run.seed + step)
        on_device = {name: each.to(device) for name, each in batch.items()}
        return on_device | {"progress": torch.tensor(step / run.steps)}, None

    def rate(step: int) -> float:
        return run.schedule.rate_at(done + step, run.steps)

    network: nn.Module = with_loss
    if run.process.world_size > 1:
        network = DistributedDataParallel(with_loss, find_unused_parameters=True)
    first, *others = optimisers
    trainer = SupervisedTrainer(
        device=with_loss.device,
        max_epochs=1,
        train_data_loader=_loader(samples, run, done),
        network=network,
        optimizer=first,
        loss_function=lambda loss, _: loss,
        prepare_batch=prepare_batch,
        train_handlers=[
            LrScheduleHandler(LambdaLR(each, rate), print_lr=False, epoch_level=False)  # type: ignore[arg-type]
            for each in optimisers
        ],
        decollate=False,
        optim_set_to_none=True,
    )

    @trainer.on(IterationEvents.BACKWARD_COMPLETED)
    def clip_and_step_the_others() -> None:
        nn.utils.clip_grad_norm_(network.parameters(), _LARGEST_GRADIENT, error_if_nonfinite=True)
        for optimiser in others:
            optimiser.step()
            optimiser.zero_grad()

    @trainer.on(Events.EXCEPTION_RAISED)
    def pass_on(_: Engine, error: BaseException) -> None:
        """Else the engine logs it too. MONAI wraps what a transform raises."""
        raise error.__cause__ if isinstance(error.__cause__, InputError) else error

    return trainer


def _loader(samples: Samples, run: Run, done: int) -> DataLoader:
    numbers = range(done * run.batch, run.steps * run.batch)
    workers = _loader_processes(run.process)
    # Forked, they share the hands in memory, and a recipe's functions need not be pickled.
    context = "fork" if workers else None
    return DataLoader(
        Dataset(numbers, samples), workers, batch_size=run.batch, multiprocessing_context=context
    )


def _loader_processes(process: Process) -> int:
    """Training on a CPU leaves no core free."""
    return 0 if process.device == "cpu" else min(_MOST_LOADERS, cores() // process.world_size)


def _every(seconds: float) -> Any:
    last = time.monotonic()

    def is_due(_: Engine, _iteration: int) -> bool:
        nonlocal last
        if time.monotonic() - last < seconds:
            return False
        last = time.monotonic()
        return True

    return Events.ITERATION_COMPLETED(event_filter=is_due)


def _has_bfloat16(device: torch.device) -> bool:
    """Emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _moving_average(averages: Any, weights: Any, count: Tensor | int) -> None:
    """Its memory is short at first, so that the initial weights soon fade."""
    decay = min(0.998, int(count) / (int(count) + 20))
    get_ema_multi_avg_fn(decay)(averages, weights, count)
