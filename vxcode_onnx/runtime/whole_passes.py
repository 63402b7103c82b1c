"""Whole passes on the CPU."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from vxcode_onnx.arrays import Array
from vxcode_onnx.runtime.model import Outputs
from vxcode_onnx.runtime.streams import Streams
from vxcode_onnx.runtime.variants import Mask, Result, Variants


@dataclass(frozen=True)
class WholePasses:
    forward: Callable[[Array], Outputs]
    streams: Streams
    variants: Variants
    batch_size = 1

    def run(self, masks: Iterable[Mask], read: Callable[[Outputs], Result]) -> Iterator[Result]:
        def one_pass(mask: Mask) -> Result:
            return read(self.forward(self.variants.render(mask)))

        return self.streams.run(functools.partial(one_pass, mask) for mask in masks)
