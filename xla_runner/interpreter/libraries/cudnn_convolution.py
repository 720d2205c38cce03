"""The convolutions of cuDNN and MIOpen. A call's window and labels are always those of the forward convolution."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial

from xla_runner.interpreter.builder import require
from xla_runner.interpreter.graph import Tree, Val
from xla_runner.interpreter.libraries import activations, configs
from xla_runner.interpreter.libraries.composing import (
    Calculator,
    applied,
    restored,
    results,
    swapped,
    transposed,
    workspace,
)
from xla_runner.interpreter.libraries.configs import Operands, refuse
from xla_runner.interpreter.lowering import Lowering, Op
from xla_runner.interpreter.ops.custom_calls import target
from xla_runner.interpreter.ops.movement import reshape, sliced
from xla_runner.literals import types
from xla_runner.literals.shapes import ArrayShape, Dims
from xla_runner.literals.types import F32, S32, ElementType
from xla_runner.proto.xla_data_pb2 import ConvolutionDimensionNumbers, WindowDimension

Activation = Enum(
    "Activation",
    ["kNone", "kSigmoid", "kRelu", "kRelu6", "kReluX", "kTanh", "kBandPass", "kElu", "kLeakyRelu", "kGeluExact"],
    start=0,
)
_ACTIVATIONS: dict[Activation, Callable[[Calculator, Val], Val]] = {
    Activation.kNone: lambda _, x: x,
    Activation.kSigmoid: activations.sigmoid,
    Activation.kRelu: activations.relu,
    Activation.kRelu6: activations.relu6,
    Activation.kTanh: activations.tanh,
    Activation.kElu: activations.elu,
    Activation.kGeluExact: activations.gelu,
}
# One step of a graph: its number, the type of its result, its name, and the numbers of the steps that it reads.
_STEP = re.compile(r"(\d+):\[(\w+)\](\w+)\(([\d,]*)\)")
_BINARY_STEPS = {"add": "add", "min": "minimum", "max": "maximum", "scale": "multiply", "invscale": "divide"}
_UNARY_STEPS: dict[str, Callable[[Calculator, Val], Val]] = {
    "relu": activations.relu,
    "elu": activations.elu,
    "amax": Calculator.largest_magnitude,
}


@dataclass
class Config:
    """XLA's CudnnConvBackendConfig."""

    conv_result_scale: float = 0
    activation_mode: Activation = Activation.kNone
    side_input_scale: float = 0
    leakyrelu_alpha: float = 0
    serialized_graph: str = ""


class _Axes:
    """Brings an array to the order [batch, feature, *spatial], or a filter to [output, input, *spatial], and back."""

    def __init__(self, b: Lowering, dims: Dims, order: Sequence[int]) -> None:
        # Vectorised 8-bit arrays have an axis that no label names. It holds neighbouring features.
        vector = [axis for axis in range(len(dims)) if axis not in order]
        require(len(vector) == len(dims) - len(order) <= 1, "its labels do not fit its arrays")
        self._b, self._order = b, [*order[:2], *vector, *order[2:]]
        self._ordered = tuple(dims[axis] for axis in self._order)
        features = math.prod(self._ordered[1 : 2 + len(vector)])
        self.dims = (dims[order[0]], features, *(dims[axis] for axis in order[2:]))

    def read(self, x: Val) -> Val:
        return reshape(self._b, transposed(self._b, x, self._order), self.dims)

    def written(self, x: Val) -> Val:
        require(x.dims == self.dims, "its result does not fit its operands and window")
        return restored(self._b, reshape(self._b, x, self._ordered), self._order)


class _Convolution:
    """Any two of an input, a filter and an output give the third."""

    def __init__(self, b: Lowering, op: Op, input_dims: Dims, filter_dims: Dims, output_dims: Dims) -> None:
        self._b, self._op = b, op
        self.config = configs.from_json(Config, op, "cudnn_conv_backend_config", ignoring=["algorithm"])
        refuse(op, op.proto.batch_group_count > 1, "batch_group_count")
        self._groups, self._window = op.proto.feature_group_count or 1, op.proto.window.dimensions
        labels = op.proto.convolution_dimension_numbers
        input_order = [labels.input_batch_dimension, labels.input_feature_dimension]
        filter_order = [labels.kernel_output_feature_dimension, labels.kernel_input_feature_dimension]
        output_order = [labels.output_batch_dimension, labels.output_feature_dimension]
        self.input = _Axes(b, input_dims, [*input_order, *labels.input_spatial_dimensions])
        self.filter = _Axes(b, filter_dims, [*filter_order, *labels.kernel_spatial_dimensions])
        self.output = _Axes(b, output_dims, [*output_order, *labels.output_spatial_dimensions])

    def _convolve(self, lhs: Val, rhs: Val, window: Sequence[WindowDimension], **groups: int) -> Val:
        spatial = range(2, len(lhs.dims))
        labels = ConvolutionDimensionNumbers(
            input_feature_dimension=1,
            input_spatial_dimensions=spatial,
            kernel_input_feature_dimension=1,
            kernel_spatial_dimensions=spatial,
            output_feature_dimension=1,
            output_spatial_dimensions=spatial,
        )
        return applied(
            self._b,
            "convolution",
            ArrayShape(self._accumulator(lhs.type)),
            [lhs, rhs],
            window={"dimensions": window},
            convolution_dimension_numbers=labels,
            precision_config=self._op.proto.precision_config,
            **groups,
        )

    def _accumulator(self, operand: ElementType) -> ElementType:
        if operand.is_integer:
            # Wider integers reach this call too, until a later pass refuses them.
            return operand if operand.bits > S32.bits else S32
        return Calculator(self._b, operand).type

    def forward(self, x: Val, weights: Val) -> Val:
        lhs, rhs = self.input.read(x), self.filter.read(weights)
        return self._convolve(lhs, rhs, self._window, feature_group_count=self._groups)

    def _spatial(self) -> list[tuple[WindowDimension, int, int]]:
        """Each axis of the window, with the extents of the input and the output."""
        refuse(self._op, any(each.base_dilation != 1 for each in self._window), "lhs_dilate")
        return list(zip(self._window, self.input.dims[2:], self.output.dims[2:], strict=True))

    def backward_input(self, gradient: Val, weights: Val) -> Val:
        """Each element of the gradient spreads over the window that it came from."""
        window = []
        for forward, extent, positions in self._spatial():
            reach = (forward.size - 1) * forward.window_dilation
            window.append(
                WindowDimension(
                    size=forward.size,
                    stride=1,
                    base_dilation=forward.stride,
                    window_dilation=forward.window_dilation,
                    padding_low=reach - forward.padding_low,
                    padding_high=extent + forward.padding_low - 1 - (positions - 1) * forward.stride,
                    window_reversal=not forward.window_reversal,
                )
            )
        b, groups, (outputs, inputs, *taps) = self._b, self._groups, self.filter.dims
        by_group = reshape(b, self.filter.read(weights), (groups, outputs // groups, inputs, *taps))
        turned = reshape(b, swapped(b, by_group, 1, 2), (groups * inputs, outputs // groups, *taps))
        return self._convolve(self.output.read(gradient), turned, window, feature_group_count=groups)

    def backward_filter(self, x: Val, gradient: Val) -> Val:
        """The gradient slides over the input, and the sums run over the batch."""
        window = []
        for forward, extent, positions in self._spatial():
            covered = (forward.size - 1) * forward.window_dilation + (positions - 1) * forward.stride + 1
            window.append(
                WindowDimension(
                    size=positions,
                    stride=forward.window_dilation,
                    base_dilation=1,
                    window_dilation=forward.stride,
                    padding_low=forward.padding_low,
                    padding_high=covered - extent - forward.padding_low,
                )
            )
        b = self._b
        lhs, rhs = swapped(b, self.input.read(x), 0, 1), swapped(b, self.output.read(gradient), 0, 1)
        weights = swapped(b, self._convolve(lhs, rhs, window, batch_group_count=self._groups), 0, 1)
        directions = [slice(None, None, -1 if each.window_reversal else 1) for each in self._window]
        return sliced(b, weights, [slice(None), slice(None), *directions])


def _calculator(b: Lowering, sums: Val) -> Calculator:
    """What follows a sum of integers is computed in f32."""
    return Calculator(b, F32 if sums.type.is_integer else sums.type)


def _plain(b: Lowering, op: Op, config: Config, sums: Val, axes: _Axes) -> Tree:
    refuse(op, config.activation_mode is not Activation.kNone, "activation_mode")
    refuse(op, config.side_input_scale, "side_input_scale")
    refuse(op, config.serialized_graph, "serialized_graph")
    # XLA scales only fused convolutions. Modules that people write leave the field out.
    refuse(op, config.conv_result_scale not in (0, 1), f"conv_result_scale = {config.conv_result_scale}")
    if op.leaves[0].type is not sums.type:
        sums = _calculator(b, sums).saturated(sums, op.leaves[0].type)
    return results(b, op, [axes.written(sums)])


@target("__cudnn$convForward", scratch=workspace)
def _forward(b: Lowering, op: Op, x: Val, weights: Val) -> Tree:
    convolution = _Convolution(b, op, x.dims, weights.dims, op.leaves[0].dims)
    return _plain(b, op, convolution.config, convolution.forward(x, weights), convolution.output)


@target("__cudnn$convBackwardInput", scratch=workspace)
def _backward_input(b: Lowering, op: Op, gradient: Val, weights: Val) -> Tree:
    convolution = _Convolution(b, op, op.leaves[0].dims, weights.dims, gradient.dims)
    return _plain(b, op, convolution.config, convolution.backward_input(gradient, weights), convolution.input)


@target("__cudnn$convBackwardFilter", scratch=workspace)
def _backward_filter(b: Lowering, op: Op, x: Val, gradient: Val) -> Tree:
    convolution = _Convolution(b, op, x.dims, op.leaves[0].dims, gradient.dims)
    return _plain(b, op, convolution.config, convolution.backward_filter(x, gradient), convolution.filter)


@target("__cudnn$convBiasActivationForward", scratch=workspace)
def _fused(b: Lowering, op: Op, x: Val, weights: Val, bias: Val, *others: Val) -> Tree:
    """activation(conv_result_scale * convolution + side_input_scale * side input + bias)"""
    convolution, operands = _Convolution(b, op, x.dims, weights.dims, op.leaves[0].dims), Operands(op, others)
    config, sums = convolution.config, convolution.forward(x, weights)
    refuse(op, config.serialized_graph, "serialized_graph")
    calculate = _calculator(b, sums)
    result = calculate.scaled(sums, config.conv_result_scale)
    side_input = operands.take_if(others or config.side_input_scale, "side input")
    operands.finish()
    if side_input and config.side_input_scale:
        require(side_input.dims == op.leaves[0].dims, "its side input does not fit its result")
        side_input = convolution.output.read(side_input)
        result = calculate("add", result, calculate.scaled(side_input, config.side_input_scale))
    by_feature = tuple(size if axis == 1 else 1 for axis, size in enumerate(result.dims))
    result = calculate("add", result, reshape(b, bias, by_feature))
    known = dict(_ACTIVATIONS)
    known[Activation.kLeakyRelu] = partial(activations.leaky_relu, slope=config.leakyrelu_alpha)
    refuse(op, config.activation_mode not in known, f"activation_mode = {config.activation_mode.name}")
    result = known[config.activation_mode](calculate, result)
    return results(b, op, [convolution.output.written(calculate.saturated(result, op.leaves[0].type))])


@target("__cudnn$convForwardGraph", scratch=workspace)
def _graph(b: Lowering, op: Op, x: Val, weights: Val, *others: Val) -> Tree:
    """A convolution, usually in fp8, and the steps that follow it. Those that no other step reads are the results."""
    convolution, operands = _Convolution(b, op, x.dims, weights.dims, op.leaves[0].dims), Operands(op, others)
    sums = convolution.output.written(convolution.forward(x, weights))
    calculate = _calculator(b, sums)
    values: dict[str, Val] = {}
    unread: dict[str, Val] = {}
    for text in convolution.config.serialized_graph.rstrip(";").split(";"):
        step = _STEP.fullmatch(text)
        refuse(op, not step or step[2] not in types.BY_NAME, f"the step {text!r}")
        assert step
        number, element, name, sources = step.groups()
        inputs = [values[source] for source in sources.split(",") if source]
        if name in _BINARY_STEPS:
            outside = [operands.take(f"operand for {name}")] if len(inputs) == 1 else []
            value = calculate(_BINARY_STEPS[name], *inputs, *outside)
        elif name in _UNARY_STEPS:
            value = _UNARY_STEPS[name](calculate, *inputs)
        else:
            refuse(op, name != "conv" or values, f"the step {text!r}")
            value = sums
        # Steps hand on their results in the type in which they compute. Only what leaves the graph is narrowed.
        values[number], unread[number] = value, calculate.saturated(value, types.BY_NAME[element])
        for source in sources.split(","):
            unread.pop(source, None)
    operands.finish()
    arrays_first = sorted(unread.values(), key=lambda value: not value.dims)
    return results(b, op, arrays_first)
