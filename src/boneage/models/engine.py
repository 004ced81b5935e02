"""Run a bundle's network: through ONNX Runtime on a CPU, through torch on a GPU."""

from typing import Protocol

import numpy as np
import onnxruntime

from boneage.models.bundle import StoredNetwork
from boneage.models.choice import cores
from boneage.models.geometry import Array

onnxruntime.disable_telemetry_events()


class Network(Protocol):
    def __call__(self, **inputs: Array) -> dict[str, Array]: ...


class OnnxNetwork:
    """The stored graph, with the half-precision weights widened and put back into it."""

    def __init__(self, stored: StoredNetwork, threads: int = 0) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or cores()
        options.log_severity_level = 3
        # A spinning pool would take the cores from OpenCV, the receiver and other workers.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        weights = [array.astype(np.float32) for array in stored.weights.values()]
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in weights]
        options.add_external_initializers(list(stored.weights), values)
        self._session = onnxruntime.InferenceSession(
            stored.graph, options, ["CPUExecutionProvider"]
        )
        self._outputs = [output.name for output in self._session.get_outputs()]

    def __call__(self, **inputs: Array) -> dict[str, Array]:
        return dict(zip(self._outputs, self._session.run(None, inputs), strict=True))
