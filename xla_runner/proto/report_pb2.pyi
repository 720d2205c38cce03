from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Number(_message.Message):
    __slots__ = ("signed", "unsigned", "real", "imaginary")
    SIGNED_FIELD_NUMBER: _ClassVar[int]
    UNSIGNED_FIELD_NUMBER: _ClassVar[int]
    REAL_FIELD_NUMBER: _ClassVar[int]
    IMAGINARY_FIELD_NUMBER: _ClassVar[int]
    signed: int
    unsigned: int
    real: float
    imaginary: float
    def __init__(self, signed: _Optional[int] = ..., unsigned: _Optional[int] = ..., real: _Optional[float] = ..., imaginary: _Optional[float] = ...) -> None: ...

class Bounds(_message.Message):
    __slots__ = ("abs", "rel")
    ABS_FIELD_NUMBER: _ClassVar[int]
    REL_FIELD_NUMBER: _ClassVar[int]
    abs: float
    rel: float
    def __init__(self, abs: _Optional[float] = ..., rel: _Optional[float] = ...) -> None: ...

class Element(_message.Message):
    __slots__ = ("index", "actual", "expected", "abs_error", "rel_error")
    INDEX_FIELD_NUMBER: _ClassVar[int]
    ACTUAL_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_FIELD_NUMBER: _ClassVar[int]
    ABS_ERROR_FIELD_NUMBER: _ClassVar[int]
    REL_ERROR_FIELD_NUMBER: _ClassVar[int]
    index: _containers.RepeatedScalarFieldContainer[int]
    actual: Number
    expected: Number
    abs_error: float
    rel_error: float
    def __init__(self, index: _Optional[_Iterable[int]] = ..., actual: _Optional[_Union[Number, _Mapping]] = ..., expected: _Optional[_Union[Number, _Mapping]] = ..., abs_error: _Optional[float] = ..., rel_error: _Optional[float] = ...) -> None: ...

class Bucket(_message.Message):
    __slots__ = ("rel_error", "count")
    REL_ERROR_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    rel_error: float
    count: int
    def __init__(self, rel_error: _Optional[float] = ..., count: _Optional[int] = ...) -> None: ...

class Output(_message.Message):
    __slots__ = ("index", "shape", "verdict", "iteration", "device", "elements", "mismatches", "unchecked", "nonfinite", "max_abs_error", "worst", "passing_bounds", "reason", "actual_f64_error", "expected_f64_error", "histogram")
    INDEX_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    ITERATION_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    ELEMENTS_FIELD_NUMBER: _ClassVar[int]
    MISMATCHES_FIELD_NUMBER: _ClassVar[int]
    UNCHECKED_FIELD_NUMBER: _ClassVar[int]
    NONFINITE_FIELD_NUMBER: _ClassVar[int]
    MAX_ABS_ERROR_FIELD_NUMBER: _ClassVar[int]
    WORST_FIELD_NUMBER: _ClassVar[int]
    PASSING_BOUNDS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    ACTUAL_F64_ERROR_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_F64_ERROR_FIELD_NUMBER: _ClassVar[int]
    HISTOGRAM_FIELD_NUMBER: _ClassVar[int]
    index: _containers.RepeatedScalarFieldContainer[int]
    shape: str
    verdict: str
    iteration: int
    device: int
    elements: int
    mismatches: int
    unchecked: int
    nonfinite: int
    max_abs_error: float
    worst: _containers.RepeatedCompositeFieldContainer[Element]
    passing_bounds: _containers.RepeatedCompositeFieldContainer[Bounds]
    reason: str
    actual_f64_error: float
    expected_f64_error: float
    histogram: _containers.RepeatedCompositeFieldContainer[Bucket]
    def __init__(self, index: _Optional[_Iterable[int]] = ..., shape: _Optional[str] = ..., verdict: _Optional[str] = ..., iteration: _Optional[int] = ..., device: _Optional[int] = ..., elements: _Optional[int] = ..., mismatches: _Optional[int] = ..., unchecked: _Optional[int] = ..., nonfinite: _Optional[int] = ..., max_abs_error: _Optional[float] = ..., worst: _Optional[_Iterable[_Union[Element, _Mapping]]] = ..., passing_bounds: _Optional[_Iterable[_Union[Bounds, _Mapping]]] = ..., reason: _Optional[str] = ..., actual_f64_error: _Optional[float] = ..., expected_f64_error: _Optional[float] = ..., histogram: _Optional[_Iterable[_Union[Bucket, _Mapping]]] = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ("module", "verdict", "platform", "reference", "iterations", "failed_iterations", "seed", "bounds", "outputs", "reason", "notes", "reproduce", "seconds")
    MODULE_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    PLATFORM_FIELD_NUMBER: _ClassVar[int]
    REFERENCE_FIELD_NUMBER: _ClassVar[int]
    ITERATIONS_FIELD_NUMBER: _ClassVar[int]
    FAILED_ITERATIONS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    BOUNDS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    REPRODUCE_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    module: str
    verdict: str
    platform: str
    reference: str
    iterations: int
    failed_iterations: int
    seed: int
    bounds: Bounds
    outputs: _containers.RepeatedCompositeFieldContainer[Output]
    reason: str
    notes: _containers.RepeatedScalarFieldContainer[str]
    reproduce: str
    seconds: float
    def __init__(self, module: _Optional[str] = ..., verdict: _Optional[str] = ..., platform: _Optional[str] = ..., reference: _Optional[str] = ..., iterations: _Optional[int] = ..., failed_iterations: _Optional[int] = ..., seed: _Optional[int] = ..., bounds: _Optional[_Union[Bounds, _Mapping]] = ..., outputs: _Optional[_Iterable[_Union[Output, _Mapping]]] = ..., reason: _Optional[str] = ..., notes: _Optional[_Iterable[str]] = ..., reproduce: _Optional[str] = ..., seconds: _Optional[float] = ...) -> None: ...
