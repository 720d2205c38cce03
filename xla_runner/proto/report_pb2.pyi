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

class HeatMap(_message.Message):
    __slots__ = ("columns", "shares", "matrix_rows", "matrix_columns")
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    SHARES_FIELD_NUMBER: _ClassVar[int]
    MATRIX_ROWS_FIELD_NUMBER: _ClassVar[int]
    MATRIX_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    columns: int
    shares: _containers.RepeatedScalarFieldContainer[float]
    matrix_rows: int
    matrix_columns: int
    def __init__(self, columns: _Optional[int] = ..., shares: _Optional[_Iterable[float]] = ..., matrix_rows: _Optional[int] = ..., matrix_columns: _Optional[int] = ...) -> None: ...

class Sensitivity(_message.Message):
    __slots__ = ("scale", "element")
    SCALE_FIELD_NUMBER: _ClassVar[int]
    ELEMENT_FIELD_NUMBER: _ClassVar[int]
    scale: float
    element: float
    def __init__(self, scale: _Optional[float] = ..., element: _Optional[float] = ...) -> None: ...

class Output(_message.Message):
    __slots__ = ("index", "shape", "verdict", "iteration", "device", "elements", "mismatches", "unchecked", "nonfinite", "max_abs_error", "worst", "passing_bounds", "reason", "actual_f64_error", "expected_f64_error", "histogram", "heat_map", "sensitivity", "name")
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
    HEAT_MAP_FIELD_NUMBER: _ClassVar[int]
    SENSITIVITY_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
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
    heat_map: HeatMap
    sensitivity: Sensitivity
    name: str
    def __init__(self, index: _Optional[_Iterable[int]] = ..., shape: _Optional[str] = ..., verdict: _Optional[str] = ..., iteration: _Optional[int] = ..., device: _Optional[int] = ..., elements: _Optional[int] = ..., mismatches: _Optional[int] = ..., unchecked: _Optional[int] = ..., nonfinite: _Optional[int] = ..., max_abs_error: _Optional[float] = ..., worst: _Optional[_Iterable[_Union[Element, _Mapping]]] = ..., passing_bounds: _Optional[_Iterable[_Union[Bounds, _Mapping]]] = ..., reason: _Optional[str] = ..., actual_f64_error: _Optional[float] = ..., expected_f64_error: _Optional[float] = ..., histogram: _Optional[_Iterable[_Union[Bucket, _Mapping]]] = ..., heat_map: _Optional[_Union[HeatMap, _Mapping]] = ..., sensitivity: _Optional[_Union[Sensitivity, _Mapping]] = ..., name: _Optional[str] = ...) -> None: ...

class Gap(_message.Message):
    __slots__ = ("place", "reason")
    PLACE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    place: Place
    reason: str
    def __init__(self, place: _Optional[_Union[Place, _Mapping]] = ..., reason: _Optional[str] = ...) -> None: ...

class Coverage(_message.Message):
    __slots__ = ("instructions", "exercised", "share", "gaps", "gaps_requested")
    INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    EXERCISED_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    GAPS_FIELD_NUMBER: _ClassVar[int]
    GAPS_REQUESTED_FIELD_NUMBER: _ClassVar[int]
    instructions: int
    exercised: int
    share: float
    gaps: _containers.RepeatedCompositeFieldContainer[Gap]
    gaps_requested: bool
    def __init__(self, instructions: _Optional[int] = ..., exercised: _Optional[int] = ..., share: _Optional[float] = ..., gaps: _Optional[_Iterable[_Union[Gap, _Mapping]]] = ..., gaps_requested: bool = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ("module", "verdict", "platform", "reference", "iterations", "failed_iterations", "seed", "bounds", "outputs", "reason", "notes", "reproduce", "seconds", "status", "coverage", "pieces", "checked_instructions", "total_instructions")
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
    STATUS_FIELD_NUMBER: _ClassVar[int]
    COVERAGE_FIELD_NUMBER: _ClassVar[int]
    PIECES_FIELD_NUMBER: _ClassVar[int]
    CHECKED_INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    TOTAL_INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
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
    status: str
    coverage: Coverage
    pieces: _containers.RepeatedCompositeFieldContainer[Piece]
    checked_instructions: int
    total_instructions: int
    def __init__(self, module: _Optional[str] = ..., verdict: _Optional[str] = ..., platform: _Optional[str] = ..., reference: _Optional[str] = ..., iterations: _Optional[int] = ..., failed_iterations: _Optional[int] = ..., seed: _Optional[int] = ..., bounds: _Optional[_Union[Bounds, _Mapping]] = ..., outputs: _Optional[_Iterable[_Union[Output, _Mapping]]] = ..., reason: _Optional[str] = ..., notes: _Optional[_Iterable[str]] = ..., reproduce: _Optional[str] = ..., seconds: _Optional[float] = ..., status: _Optional[str] = ..., coverage: _Optional[_Union[Coverage, _Mapping]] = ..., pieces: _Optional[_Iterable[_Union[Piece, _Mapping]]] = ..., checked_instructions: _Optional[int] = ..., total_instructions: _Optional[int] = ...) -> None: ...

class Piece(_message.Message):
    __slots__ = ("name", "instructions", "opcodes", "source", "verdict", "occurrences", "sampled", "shrunk", "report")
    NAME_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    OPCODES_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    OCCURRENCES_FIELD_NUMBER: _ClassVar[int]
    SAMPLED_FIELD_NUMBER: _ClassVar[int]
    SHRUNK_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    name: str
    instructions: _containers.RepeatedScalarFieldContainer[str]
    opcodes: _containers.RepeatedScalarFieldContainer[str]
    source: str
    verdict: str
    occurrences: int
    sampled: bool
    shrunk: bool
    report: Report
    def __init__(self, name: _Optional[str] = ..., instructions: _Optional[_Iterable[str]] = ..., opcodes: _Optional[_Iterable[str]] = ..., source: _Optional[str] = ..., verdict: _Optional[str] = ..., occurrences: _Optional[int] = ..., sampled: bool = ..., shrunk: bool = ..., report: _Optional[_Union[Report, _Mapping]] = ...) -> None: ...

class Place(_message.Message):
    __slots__ = ("instruction", "computation", "opcode", "source", "op_name")
    INSTRUCTION_FIELD_NUMBER: _ClassVar[int]
    COMPUTATION_FIELD_NUMBER: _ClassVar[int]
    OPCODE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    OP_NAME_FIELD_NUMBER: _ClassVar[int]
    instruction: str
    computation: str
    opcode: str
    source: str
    op_name: str
    def __init__(self, instruction: _Optional[str] = ..., computation: _Optional[str] = ..., opcode: _Optional[str] = ..., source: _Optional[str] = ..., op_name: _Optional[str] = ...) -> None: ...

class Change(_message.Message):
    __slots__ = ("before", "after", "places", "values", "outputs", "reproduce")
    BEFORE_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    PLACES_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    REPRODUCE_FIELD_NUMBER: _ClassVar[int]
    before: str
    after: str
    places: _containers.RepeatedCompositeFieldContainer[Place]
    values: _containers.RepeatedScalarFieldContainer[str]
    outputs: _containers.RepeatedCompositeFieldContainer[Output]
    reproduce: str
    def __init__(self, before: _Optional[str] = ..., after: _Optional[str] = ..., places: _Optional[_Iterable[_Union[Place, _Mapping]]] = ..., values: _Optional[_Iterable[str]] = ..., outputs: _Optional[_Iterable[_Union[Output, _Mapping]]] = ..., reproduce: _Optional[str] = ...) -> None: ...

class UnevaluatedDump(_message.Message):
    __slots__ = ("path", "after_pass", "reason")
    PATH_FIELD_NUMBER: _ClassVar[int]
    AFTER_PASS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    path: str
    after_pass: str
    reason: str
    def __init__(self, path: _Optional[str] = ..., after_pass: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class Walk(_message.Message):
    __slots__ = ("module", "verdict", "first_wrong_pass", "first_wrong_dump", "suspects", "explanation", "change", "outputs", "unevaluated", "dumps", "unchanged", "compared_in_part", "compared_whole", "iterations", "notes")
    MODULE_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    FIRST_WRONG_PASS_FIELD_NUMBER: _ClassVar[int]
    FIRST_WRONG_DUMP_FIELD_NUMBER: _ClassVar[int]
    SUSPECTS_FIELD_NUMBER: _ClassVar[int]
    EXPLANATION_FIELD_NUMBER: _ClassVar[int]
    CHANGE_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    UNEVALUATED_FIELD_NUMBER: _ClassVar[int]
    DUMPS_FIELD_NUMBER: _ClassVar[int]
    UNCHANGED_FIELD_NUMBER: _ClassVar[int]
    COMPARED_IN_PART_FIELD_NUMBER: _ClassVar[int]
    COMPARED_WHOLE_FIELD_NUMBER: _ClassVar[int]
    ITERATIONS_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    module: str
    verdict: str
    first_wrong_pass: str
    first_wrong_dump: str
    suspects: _containers.RepeatedScalarFieldContainer[str]
    explanation: str
    change: Change
    outputs: _containers.RepeatedCompositeFieldContainer[Output]
    unevaluated: _containers.RepeatedCompositeFieldContainer[UnevaluatedDump]
    dumps: int
    unchanged: int
    compared_in_part: int
    compared_whole: int
    iterations: int
    notes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, module: _Optional[str] = ..., verdict: _Optional[str] = ..., first_wrong_pass: _Optional[str] = ..., first_wrong_dump: _Optional[str] = ..., suspects: _Optional[_Iterable[str]] = ..., explanation: _Optional[str] = ..., change: _Optional[_Union[Change, _Mapping]] = ..., outputs: _Optional[_Iterable[_Union[Output, _Mapping]]] = ..., unevaluated: _Optional[_Iterable[_Union[UnevaluatedDump, _Mapping]]] = ..., dumps: _Optional[int] = ..., unchanged: _Optional[int] = ..., compared_in_part: _Optional[int] = ..., compared_whole: _Optional[int] = ..., iterations: _Optional[int] = ..., notes: _Optional[_Iterable[str]] = ...) -> None: ...

class Passes(_message.Message):
    __slots__ = ("source", "verdict", "first_wrong_pass", "walks", "reason", "seconds", "compile_seconds")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    FIRST_WRONG_PASS_FIELD_NUMBER: _ClassVar[int]
    WALKS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    COMPILE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    source: str
    verdict: str
    first_wrong_pass: str
    walks: _containers.RepeatedCompositeFieldContainer[Walk]
    reason: str
    seconds: float
    compile_seconds: float
    def __init__(self, source: _Optional[str] = ..., verdict: _Optional[str] = ..., first_wrong_pass: _Optional[str] = ..., walks: _Optional[_Iterable[_Union[Walk, _Mapping]]] = ..., reason: _Optional[str] = ..., seconds: _Optional[float] = ..., compile_seconds: _Optional[float] = ...) -> None: ...

class ErrorSource(_message.Message):
    __slots__ = ("place", "type", "share")
    PLACE_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    place: Place
    type: str
    share: float
    def __init__(self, place: _Optional[_Union[Place, _Mapping]] = ..., type: _Optional[str] = ..., share: _Optional[float] = ...) -> None: ...

class Blame(_message.Message):
    __slots__ = ("module", "verdict", "failure", "instructions", "places", "passes", "first_wrong_pass", "cured_by_disabling", "cured_by_flags", "explanation", "first_nan", "first_infinity", "context", "report", "seconds", "fault_in", "walk", "advice")
    MODULE_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    PLACES_FIELD_NUMBER: _ClassVar[int]
    PASSES_FIELD_NUMBER: _ClassVar[int]
    FIRST_WRONG_PASS_FIELD_NUMBER: _ClassVar[int]
    CURED_BY_DISABLING_FIELD_NUMBER: _ClassVar[int]
    CURED_BY_FLAGS_FIELD_NUMBER: _ClassVar[int]
    EXPLANATION_FIELD_NUMBER: _ClassVar[int]
    FIRST_NAN_FIELD_NUMBER: _ClassVar[int]
    FIRST_INFINITY_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    FAULT_IN_FIELD_NUMBER: _ClassVar[int]
    WALK_FIELD_NUMBER: _ClassVar[int]
    ADVICE_FIELD_NUMBER: _ClassVar[int]
    module: str
    verdict: str
    failure: str
    instructions: _containers.RepeatedScalarFieldContainer[str]
    places: _containers.RepeatedCompositeFieldContainer[Place]
    passes: _containers.RepeatedScalarFieldContainer[str]
    first_wrong_pass: str
    cured_by_disabling: _containers.RepeatedScalarFieldContainer[str]
    cured_by_flags: _containers.RepeatedScalarFieldContainer[str]
    explanation: str
    first_nan: Place
    first_infinity: Place
    context: str
    report: Report
    seconds: float
    fault_in: str
    walk: Walk
    advice: _containers.RepeatedCompositeFieldContainer[ErrorSource]
    def __init__(self, module: _Optional[str] = ..., verdict: _Optional[str] = ..., failure: _Optional[str] = ..., instructions: _Optional[_Iterable[str]] = ..., places: _Optional[_Iterable[_Union[Place, _Mapping]]] = ..., passes: _Optional[_Iterable[str]] = ..., first_wrong_pass: _Optional[str] = ..., cured_by_disabling: _Optional[_Iterable[str]] = ..., cured_by_flags: _Optional[_Iterable[str]] = ..., explanation: _Optional[str] = ..., first_nan: _Optional[_Union[Place, _Mapping]] = ..., first_infinity: _Optional[_Union[Place, _Mapping]] = ..., context: _Optional[str] = ..., report: _Optional[_Union[Report, _Mapping]] = ..., seconds: _Optional[float] = ..., fault_in: _Optional[str] = ..., walk: _Optional[_Union[Walk, _Mapping]] = ..., advice: _Optional[_Iterable[_Union[ErrorSource, _Mapping]]] = ...) -> None: ...
