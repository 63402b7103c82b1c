"""Treat floats below 1.2e-38 as zero while a model runs. x86 is many times slower on them.

Sharp attention is full of them. ONNX Runtime's option covers its own threads, but not the caller's,
which does a share of the work and must be left as it was found.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic

from vxcode_onnx.jit import kernel

_FLUSH = 0x8040  # in the MXCSR register: flush results to zero, and read inputs as zero
_IS_X86 = binding.get_process_triple().startswith("x86_64")


@contextlib.contextmanager
def subnormals_as_zero() -> Iterator[None]:
    if not _IS_X86:
        yield
        return
    before = _swap_flags(_FLUSH)
    try:
        yield
    finally:
        _swap_flags(before)


@kernel
def _swap_flags(flags: int) -> int:
    return _swap_in_register(flags)  # type: ignore[no-any-return]


@intrinsic  # type: ignore[untyped-decorator]
def _swap_in_register(typing_context: Any, flags: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        slot = cgutils.alloca_once(builder, word)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        store, load = (
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{name}mxcsr")
            for name in ("st", "ld")
        )
        address = [builder.bitcast(slot, cgutils.voidptr_t)]
        builder.call(store, address)
        old = builder.load(slot)
        builder.store(builder.or_(builder.and_(old, word(~_FLUSH)), arguments[0]), slot)
        builder.call(load, address)
        return builder.and_(old, word(_FLUSH))

    return numba.int32(numba.int32), generate
