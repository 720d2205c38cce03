"""What dots and convolutions share: their types, exact integer products, and their error in a sample."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xla_runner.interpreter import devices
from xla_runner.interpreter.builder import Builder
from xla_runner.interpreter.graph import Kernel, Val
from xla_runner.interpreter.ops.conversion import convert
from xla_runner.literals.types import DType, ElementType
from xla_runner.proto.xla_data_pb2 import PrecisionConfig
from xla_runner.rounding import precision, sums


class Product:
    """A dot or a convolution that gives `element`, with `terms` terms in each sum."""

    def __init__(
        self, b: Builder, element: ElementType, config: PrecisionConfig, operands: Sequence[Val], terms: int
    ) -> None:
        self._b, self._element, self._config, self._terms = b, element, config, terms
        # The type in which to multiply.
        self.dtype = b.numerics.compute(element)
        self.operands = list(operands)
        for position, each in enumerate(operands):
            if each.type.is_inexact and element.is_inexact:
                self.dtype = np.promote_types(self.dtype, b.numerics.compute(each.type))
            elif each.type.is_inexact:
                self.operands[position] = convert(b, each, element)
        if b.numerics.sampled:
            self.operands[0] = self.operands[0]._replace(var=b.varying(self.operands[0].var))

    def adapter(self, probe: Kernel | None = None, has_a_vector: bool = False) -> Callable[[Kernel], Kernel]:
        """Adapts a bilinear kernel for floats to integers, or to a sample. See `sums.product` for `probe`."""
        numerics, terms, site = self._b.numerics, self._terms, self._b.site
        if self.dtype.kind in "biu":
            return lambda kernel: _on_integers(kernel, terms, self.dtype)
        if not numerics.sampled:
            return lambda kernel: kernel
        declared = precision.of_product(
            self._config, numerics.hardware, [each.type for each in self.operands], self._element
        )
        if has_a_vector:
            declared = precision.with_a_vector(declared, self._config, numerics.hardware, self._element)

        def runs_of_elements(lhs: Any, rhs: Any, generator: Any) -> Any:
            places = generator.integers(1 << 62, size=(sums.PROBES, 1)) + np.arange(terms)
            return lhs.flat[places % lhs.size] * rhs.flat[places % rhs.size]

        def adapted(kernel: Kernel) -> Kernel:
            return lambda *operands: sums.product(
                devices.sample(), kernel, probe or runs_of_elements, operands, terms, declared, site
            )

        return adapted


def _on_integers(kernel: Kernel, terms: int, dtype: DType) -> Kernel:
    """numpy multiplies integer matrices without BLAS, so they go through floats that hold them exactly."""
    limb_bits = (53 - terms.bit_length()) // 2
    width = 8 * dtype.itemsize

    def limbs(array: Any) -> list[Any]:
        bits = array.view(f"u{dtype.itemsize}").astype(np.uint64)
        return [(bits >> shift & (1 << limb_bits) - 1).astype(np.float64) for shift in range(0, width, limb_bits)]

    def exact(lhs: Any, rhs: Any) -> Any:
        bound = terms
        for array in (lhs, rhs):
            bound *= max(int(array.max(initial=0)), -int(array.min(initial=0)), 1)
        if bound <= 1 << 53:
            floats = np.float32 if bound <= 1 << 24 else np.float64
            return kernel(lhs.astype(floats), rhs.astype(floats)).astype(np.int64).astype(dtype)
        total: Any = 0
        right_limbs = limbs(rhs)
        for position, left in enumerate(limbs(lhs)):
            for offset, right in enumerate(right_limbs[: len(right_limbs) - position]):
                total = total + (kernel(left, right).astype(np.uint64) << (position + offset) * limb_bits)
        return total.astype(dtype)

    return exact
