"""A user's ONNX file, as it is: its signature, its identity, and plain passes."""

import hashlib
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from mmap import ACCESS_READ, mmap
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from vxcode_onnx.arrays import Array
from vxcode_onnx.errors import VxcodeError, one_line
from vxcode_onnx.runtime.devices import CPU, Session, open_session, session_options

Outputs = list[Array]
Feeds = Mapping[str, Array]
NO_EXTRAS: Feeds = MappingProxyType({})


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]  # None where the axis is free

    def __str__(self) -> str:
        return f"{self.name} [{', '.join('?' if n is None else str(n) for n in self.shape)}]"


def tensor_spec(argument: Any) -> TensorSpec | None:
    """Describe a session's input or output, unless it isn't a tensor that NumPy can hold."""
    element = argument.type.removeprefix("tensor(").removesuffix(")")
    element = {"float": "float32", "double": "float64"}.get(element, element)
    if element not in np.sctypeDict:
        return None
    shape = tuple(n if isinstance(n, int) and n >= 0 else None for n in argument.shape)
    return TensorSpec(argument.name, np.dtype(element), shape)


class Model:
    def __init__(self, path: str | os.PathLike[str], threads: int = 0) -> None:
        self._given_path = os.fspath(path)
        self.path = Path(path).absolute()
        with ThreadPoolExecutor(1) as pool:  # loading leaves a core idle
            self._digest = pool.submit(self._hash)
            self._session = self._open(threads)
        self.inputs = self._specs(self._session.get_inputs())
        if not self.inputs:
            raise VxcodeError(f"model {self.path.name!r} has no input")
        self.image_input = max(self.inputs, key=lambda spec: (len(spec.shape), 3 in spec.shape))
        self.outputs = self._specs(self._session.get_outputs())
        self.metadata: dict[str, str] = dict(self._session.get_modelmeta().custom_metadata_map)

    @property
    def fixed_batch(self) -> int | None:
        return self.image_input.shape[0] if len(self.image_input.shape) == 4 else 1

    @property
    def is_channels_last(self) -> bool:
        """As far as the signature shows."""
        return self.image_input.shape[-1:] == (3,)

    def contains(self, content: bytes) -> bool:
        """Whether the file holds these bytes: a quick look for an operator's name or a constant."""
        with self.path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as mapped:
            return mapped.find(content) >= 0

    def run(self, tensor: Array, extras: Feeds = NO_EXTRAS) -> Outputs:
        """One whole pass on the CPU. Every faster path is checked against this one."""
        copies = self.fixed_batch or 1
        batch = np.repeat(tensor, copies, axis=0) if copies > 1 else tensor
        image = {self.image_input.name: batch[0] if len(self.image_input.shape) == 3 else batch}
        try:
            outputs: Outputs = self._session.run(None, image | repeated(extras, copies))
        except Exception as error:
            raise VxcodeError(
                f"model {self.path.name!r} fails on an input of shape {tensor.shape}: "
                f"{one_line(error)}"
            ) from None
        return one_image(outputs, 0, copies)

    @property
    def digest(self) -> str:
        """SHA-256 of the file and of the side files that hold its weights."""
        return self._digest.result()

    def _hash(self) -> str:
        with self.path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as mapped:
            digest = hashlib.sha256(mapped)
        # Parsing is slow, and an external tensor always has this key, after its length.
        for name in self._side_files() if self.contains(b"\x08location") else ():
            with (self.path.parent / name).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def _side_files(self) -> list[str]:
        import onnx_ir as ir

        model = ir.load(self.path)
        tensors = [v.const_value for graph in model.graphs() for v in graph.initializers.values()]
        tensors += [a.value for node in model.graph.all_nodes() for a in node.attributes.values()]
        return sorted({os.fspath(t.location) for t in tensors if isinstance(t, ir.ExternalTensor)})

    def _open(self, threads: int) -> Session:
        options = session_options(threads)
        options.enable_cpu_mem_arena = False  # runs rarely, so it shouldn't hold on to memory
        try:
            self.path.open("rb").close()
            return open_session(self.path, options, CPU)
        except OSError as error:
            reason = error.strerror or one_line(error)
        except Exception as error:
            is_garbled = "INVALID_PROTOBUF" in str(error) or "No graph was found" in str(error)
            reason = "not an ONNX file, or a truncated one" if is_garbled else one_line(error)
        raise VxcodeError(f"cannot load model {self._given_path!r}: {reason}")

    def _specs(self, arguments: list[Any]) -> list[TensorSpec]:
        specs = []
        for argument in arguments:
            spec = tensor_spec(argument)
            if spec is None:
                raise VxcodeError(
                    f"model {self.path.name!r}: {argument.name!r} is a {argument.type}; "
                    "only numeric tensors are supported"
                )
            specs.append(spec)
        return specs


def repeated(extras: Feeds, batch: int) -> dict[str, Array]:
    """Scalars and vectors, such as thresholds, have no batch axis."""
    return {name: np.repeat(x, batch, axis=0) if x.ndim > 1 else x for name, x in extras.items()}


def one_image(outputs: Outputs, index: int, batch: int) -> Outputs:
    """An image's share of a batch's outputs."""
    # Lists of boxes have no batch axis, though their length may equal the batch's.
    if batch == 1 or not any(out.ndim > 2 and len(out) == batch for out in outputs):
        return outputs
    return [out[index : index + 1] if out.shape[:1] == (batch,) else out for out in outputs]


def outputs_agree(actual: Outputs, expected: Outputs) -> bool:
    """Whether two passes differ by rounding alone."""
    return len(actual) == len(expected) and all(map(_tensors_agree, actual, expected))


def _tensors_agree(actual: Array, expected: Array) -> bool:
    if actual.shape != expected.shape:
        return False
    # On some images a transformer magnifies the rounding in one of its queries.
    outliers = np.count_nonzero(~np.isclose(actual, expected, rtol=1e-3, atol=1e-3))
    return bool(outliers <= actual.size // 100) and np.allclose(actual, expected, 1e-2, 1e-2)
