"""Write a torch network into a bundle, and read it back."""

import logging
import warnings
from pathlib import Path

import onnx
import torch
from safetensors.torch import save
from torch import Tensor, nn

from boneage.models.bundle import StoredNetwork, network_files


def store_network(network: nn.Module, example: dict[str, Tensor], folder: Path, name: str) -> None:
    """The graph takes inputs of the example's shapes, and names its outputs as the network does."""
    network = network.eval()
    with torch.no_grad():
        outputs = list(network(**example)._fields)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        # Unoptimised, each weight keeps its torch name and value.
        program = torch.onnx.export(
            network, (), kwargs=example, output_names=outputs, optimize=False, verbose=False
        )
    assert program is not None
    model = program.model_proto
    state = {key: each for key, each in network.state_dict().items() if each.is_floating_point()}
    _strip(model.graph, set(state))
    graph_file, weights_file = network_files(name)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / graph_file).write_bytes(model.SerializeToString())
    halves = {key: each.half().contiguous() for key, each in state.items()}
    (folder / weights_file).write_bytes(save(halves))


def restore_network(network: nn.Module, stored: StoredNetwork) -> nn.Module:
    weights = {name: torch.tensor(array) for name, array in stored.weights.items()}
    network.load_state_dict(weights)
    return network


def _strip(graph: onnx.GraphProto, weights: set[str]) -> None:
    """Drop the weights, and the exporter's notes, which hold the paths of source files."""
    for tensor in graph.initializer:
        if tensor.name in weights:
            onnx.external_data_helper.set_external_data(tensor, "safetensors")
            tensor.ClearField("raw_data")
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
