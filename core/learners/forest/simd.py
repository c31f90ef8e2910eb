"""A vector type of eight float32 lanes for kernels, which LLVM maps to the processor's SIMD registers.

Numba vectorizes long loops automatically, but not a few accumulators that a loop carries from row to row.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import models, overload, register_model

from core.model.forest_kernels import CATEGORY_WINDOW

intrinsic: Any = extending.intrinsic  # the type stubs do not model that callers omit the typing context

LANE_COUNT = 8
FLOAT_VECTOR, INT_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT), ir.VectorType(ir.IntType(32), LANE_COUNT)


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


@register_model(LanesType)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: LanesType) -> None:
        super().__init__(manager, numba_type, FLOAT_VECTOR)


LANES = LanesType()


def _define_intrinsic(build: Callable[..., Any], return_type: Any, *argument_types: Any) -> tuple[Any, Any]:
    """Return the signature and code generator of an intrinsic. `build` receives arrays as data pointers."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = (
            context.make_array(numba_type)(context, builder, value).data
            if isinstance(numba_type, types.Array)
            else value
            for numba_type, value in zip(argument_types, arguments, strict=True)
        )
        return build(builder, *values)

    return return_type(*argument_types), generate_code


def _build_vector(builder: Any, values: Any) -> Any:
    vector = FLOAT_VECTOR(None)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


def _get_vector_pointer(builder: Any, array: Any, start: Any) -> Any:
    return builder.bitcast(builder.gep(array, [start]), FLOAT_VECTOR.as_pointer())


@intrinsic
def broadcast(_: Any, value: Any) -> Any:
    """Copy `value` to every lane."""
    return _define_intrinsic(lambda builder, value: _build_vector(builder, [value] * LANE_COUNT), LANES, types.float32)


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """Load the lanes bit for bit from a contiguous array of any 32-bit type."""
    return _define_intrinsic(
        lambda builder, array, start: builder.load(_get_vector_pointer(builder, array, start), align=4),
        LANES,
        array,
        types.intp,
    )


@intrinsic
def store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    def build(builder: Any, array: Any, start: Any, lanes: Any) -> Any:
        builder.store(lanes, _get_vector_pointer(builder, array, start), align=4)
        return lanes

    return _define_intrinsic(build, LANES, array, types.intp, LANES)


@intrinsic
def gather(_: Any, row: Any, columns: Any) -> Any:
    """Load `row[columns[lane]]` into each lane. `columns` is a tuple of uint64."""

    def build(builder: Any, row: Any, columns: Any) -> Any:
        pointers = (builder.gep(row, [builder.extract_value(columns, lane)]) for lane in range(LANE_COUNT))
        return _build_vector(builder, map(builder.load, pointers))

    return _define_intrinsic(build, LANES, row, columns)


@intrinsic
def apply_mask(_: Any, lanes: Any, mask: Any) -> Any:
    """Return the bitwise AND of `lanes` and `mask`."""

    def build(builder: Any, lanes: Any, mask: Any) -> Any:
        return builder.bitcast(
            builder.and_(builder.bitcast(lanes, INT_VECTOR), builder.bitcast(mask, INT_VECTOR)), FLOAT_VECTOR
        )

    return _define_intrinsic(build, LANES, LANES, LANES)


@intrinsic
def is_greater(_: Any, x: Any, limit: Any) -> Any:
    """Return the mask of `x > limit`."""

    def build(builder: Any, x: Any, limit: Any) -> Any:
        return builder.bitcast(builder.sext(builder.fcmp_ordered(">", x, limit), INT_VECTOR), FLOAT_VECTOR)

    return _define_intrinsic(build, LANES, LANES, LANES)


@intrinsic
def goes_right(_: Any, x: Any, threshold: Any, missing_right: Any, category_bits: Any) -> Any:
    """Return the mask of the scalar `goes_right`. `missing_right` and `category_bits` were loaded from uint32."""

    def build(builder: Any, x: Any, threshold: Any, missing_right: Any, category_bits: Any) -> Any:
        bits, missing_side = builder.bitcast(category_bits, INT_VECTOR), builder.bitcast(missing_right, INT_VECTOR)
        bit_index = builder.fsub(x, threshold)
        in_window = builder.and_(
            builder.fcmp_ordered(">=", bit_index, FLOAT_VECTOR(0.0)),
            builder.fcmp_ordered("<", bit_index, FLOAT_VECTOR(float(CATEGORY_WINDOW))),
        )
        shifted = builder.lshr(
            bits, builder.fptosi(builder.select(in_window, bit_index, FLOAT_VECTOR(0.0)), INT_VECTOR)
        )
        in_category_set = builder.and_(
            in_window, builder.icmp_unsigned("!=", builder.and_(shifted, INT_VECTOR(1)), INT_VECTOR(0))
        )
        greater = builder.and_(
            builder.icmp_unsigned("==", bits, INT_VECTOR(0)), builder.fcmp_ordered(">", x, threshold)
        )
        missing_right = builder.and_(
            builder.fcmp_unordered("uno", x, x), builder.icmp_unsigned("!=", missing_side, INT_VECTOR(0))
        )
        return builder.bitcast(
            builder.sext(builder.or_(builder.or_(in_category_set, greater), missing_right), INT_VECTOR), FLOAT_VECTOR
        )

    return _define_intrinsic(build, LANES, LANES, LANES, LANES, LANES)


def _overload_operator(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply_instruction(_: Any, left: Any, right: Any) -> Any:
        return _define_intrinsic(
            lambda builder, *operands: getattr(builder, instruction)(*operands), LANES, LANES, LANES
        )

    @overload(operation, inline="always")
    def overload_for_lanes(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply_instruction(left, right)

        return implementation if left == right == LANES else None


_overload_operator(operator.add, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")
_overload_operator(operator.truediv, "fdiv")
