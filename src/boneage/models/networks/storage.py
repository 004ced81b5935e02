"""Write a torch network into a bundle, and read it back."""

import logging
import warnings
from collections.abc import Mapping
from pathlib import Path

import onnx
import torch
from safetensors.torch import save
from torch import Tensor, nn

from boneage.errors import InputError
from boneage.models.bundle import network_files
from boneage.models.geometry import Array


def store_weights(network: nn.Module, folder: Path, name: str) -> str:
    file = network_files(name)[1]
    folder.mkdir(parents=True, exist_ok=True)
    halves = {key: each.half().contiguous().cpu() for key, each in _weights(network).items()}
    (folder / file).write_bytes(save(halves))
    return file


def store_graph(network: nn.Module, example: Mapping[str, Array], folder: Path, name: str) -> str:
    """The graph takes inputs of the example's shapes, and names its outputs as the network does."""
    network, inputs = network.cpu().eval(), {key: torch.tensor(v) for key, v in example.items()}
    with torch.no_grad():
        outputs = list(network(**inputs)._fields)
    if shared := set(outputs) & set(inputs):
        raise InputError(f"the network {name} has both an input and an output named {min(shared)}")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        # Unoptimised, each weight keeps its torch name and value.
        program = torch.onnx.export(
            network, (), kwargs=inputs, output_names=outputs, optimize=False, verbose=False
        )
    assert program is not None
    model, file = program.model_proto, network_files(name)[0]
    drop_zero_biases(model.graph)
    _strip(model.graph, set(_weights(network)))
    (folder / file).write_bytes(model.SerializeToString())
    return file


def restore_network(network: nn.Module, weights: Mapping[str, Array]) -> nn.Module:
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return network


def _weights(network: nn.Module) -> dict[str, Tensor]:
    return {key: each for key, each in network.state_dict().items() if each.is_floating_point()}


def drop_zero_biases(graph: onnx.GraphProto) -> None:
    """The exporter computes zeros for a convolution without a bias.

    That keeps ONNX Runtime from folding the batch norm and the activation into it.
    """
    makers = {output: node.op_type for node in graph.node for output in node.output}
    for node in graph.node:
        if node.op_type in ("Conv", "ConvTranspose") and makers.get(node.input[-1]) == "Expand":
            del node.input[2:]
    needed = {output.name for output in graph.output}
    for at in reversed(range(len(graph.node))):
        if needed.intersection(graph.node[at].output):
            needed.update(graph.node[at].input)
        else:
            del graph.node[at]


def _strip(graph: onnx.GraphProto, weights: set[str]) -> None:
    """Drop the weights, and the exporter's notes, which hold the paths of source files."""
    for tensor in graph.initializer:
        if tensor.name in weights:
            onnx.external_data_helper.set_external_data(tensor, "safetensors")
            tensor.ClearField("raw_data")
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
