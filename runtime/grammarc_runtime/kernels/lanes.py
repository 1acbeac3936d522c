"""Working on 32 logits at once: one in each *lane*, and a lane for each bit of a mask word.

Left to vectorize a loop, LLVM uses only half the width of AVX-512, and cannot turn the bits of a word into a
choice of lanes. So kernels say it outright with these functions, and LLVM splits each vector into whatever
registers the processor has. No array needs to be aligned. Python cannot call any of them.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model

LANES = 32
BLENDED_SIZES = (2, 4, 8)
"""The sizes, in bytes, of the values that `blend` takes."""

_WORD = ir.IntType(LANES)
_FLAGS, _FLOATS = ir.VectorType(ir.IntType(1), LANES), ir.VectorType(ir.FloatType(), LANES)
_MANTISSA_BITS = 23


class _LanesType(types.Type):  # type: ignore[misc]
    """Numba's type for 32 float32 values, which can be added, subtracted and multiplied lane by lane."""


_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _operation(signature: Any, name: Any = None) -> Callable[[Callable[..., Any]], Any]:
    """Let kernels call `emit(builder, *arguments)`, which writes LLVM's code, without its first argument."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            arguments = [
                context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            return emit(builder, *arguments) or context.get_dummy_value()

        key = name or emit
        typing = type("Typing", (templates.ConcreteTemplate,), {"key": key, "cases": [signature]})
        templates.infer_global(key, types.Function(typing))
        lower_builtin(key, *signature.args)(generate)
        return key

    return define


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, _WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_WORD, LANES)(None))


def _block_address(builder: Any, array: Any, word: Any, vector: Any) -> Any:
    if config.BOUNDSCHECK:
        block_bytes = word.type(cpu_target.target_context.get_abi_sizeof(vector))
        blocks = builder.sdiv(builder.mul(array.nitems, array.itemsize), block_bytes)
        cgutils.do_boundscheck(cpu_target.target_context, builder, word, blocks)
    return builder.gep(builder.bitcast(array.data, vector.as_pointer()), [word])


def _reduce(builder: Any, name: str, *arguments: Any, **options: Any) -> Any:
    kind = ir.FunctionType(arguments[-1].type.element, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.{name}")
    return builder.call(function, arguments, **options)


# "contract" lets a product and a sum be one instruction. Unlike fastmath, it keeps NaN and the infinities.
for _name, _instruction in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul")):
    _emit = partial(getattr(ir.IRBuilder, _instruction), flags=["contract"])
    _operation(_lanes(_lanes, _lanes), _name)(_emit)


@_operation(_lanes(types.float32))
def spread(builder: Any, value: Any) -> Any:
    """The value in every lane."""
    return _repeated(builder, value)


@_operation(_lanes(types.float32[::1], types.int64))
def block_of(builder: Any, logits: Any, word: Any) -> Any:
    """The logits that a word of a mask stands for. All 32 must be there."""
    return builder.load(_block_address(builder, logits, word, _FLOATS), align=1)


@_operation(_lanes(_lanes, _lanes))
def larger(builder: Any, first: Any, second: Any) -> Any:
    """In each lane the larger of the two, or the second if either is NaN."""
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


@_operation(types.uint32(_lanes, _lanes))
def bits_above(builder: Any, first: Any, second: Any) -> Any:
    """A word with the bit of each lane in which the first is larger."""
    return builder.bitcast(builder.fcmp_ordered(">", first, second), _WORD)


@_operation(_lanes(_lanes))
def low_bits_as_exponent(builder: Any, lanes: Any) -> Any:
    """In each lane 2 ** (n - 127), where n is the number in its lowest nine bits, from 1 to 254."""
    shift = _repeated(builder, _WORD(_MANTISSA_BITS))
    return builder.bitcast(builder.shl(builder.bitcast(lanes, shift.type), shift), _FLOATS)


@_operation(types.float32(_lanes))
def largest_lane(builder: Any, lanes: Any) -> Any:
    return _reduce(builder, "fmax.v32f32", lanes)


@_operation(types.float64(_lanes))
def sum_of_lanes(builder: Any, lanes: Any) -> Any:
    doubles = builder.fpext(lanes, ir.VectorType(ir.DoubleType(), LANES))
    return _reduce(builder, "fadd.v32f64", ir.DoubleType()(-0.0), doubles, fastmath=["reassoc"])


@_operation(types.none(types.uint8[::1], types.int64, types.int32, types.uint8[::1]))
def blend(builder: Any, row: Any, word: Any, bits: Any, filler: Any) -> None:
    """Of the 32 values that a word stands for, put `filler` in place of those whose bit is 0.

    The row and the filler are given as bytes, so the filler's length is the size of a value.
    """
    for size in BLENDED_SIZES:
        with builder.if_then(builder.icmp_signed("==", filler.nitems, filler.nitems.type(size))):
            value = builder.load(builder.bitcast(filler.data, ir.IntType(8 * size).as_pointer()), align=1)
            fillers = _repeated(builder, value)
            address = _block_address(builder, row, word, fillers.type)
            blended = builder.select(builder.bitcast(bits, _FLAGS), builder.load(address, align=1), fillers)
            builder.store(blended, address, align=1)
