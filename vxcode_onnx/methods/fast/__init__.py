"""The fast search: the paper's Problems 1 and 2 in a number of passes linear in the cells."""

from vxcode_onnx.methods.fast.search import FastSearch

__all__ = ["FastSearch"]
