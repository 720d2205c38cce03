from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Memory(_message.Message):
    __slots__ = ("argument_bytes", "output_bytes", "temporary_bytes", "peak_bytes")
    ARGUMENT_BYTES_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_BYTES_FIELD_NUMBER: _ClassVar[int]
    TEMPORARY_BYTES_FIELD_NUMBER: _ClassVar[int]
    PEAK_BYTES_FIELD_NUMBER: _ClassVar[int]
    argument_bytes: int
    output_bytes: int
    temporary_bytes: int
    peak_bytes: int
    def __init__(self, argument_bytes: _Optional[int] = ..., output_bytes: _Optional[int] = ..., temporary_bytes: _Optional[int] = ..., peak_bytes: _Optional[int] = ...) -> None: ...

class PlanModel(_message.Message):
    __slots__ = ("name", "platform", "batch_size", "memory", "memory_per_batch_element", "flops", "compile_seconds", "run_seconds")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PLATFORM_FIELD_NUMBER: _ClassVar[int]
    BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    MEMORY_PER_BATCH_ELEMENT_FIELD_NUMBER: _ClassVar[int]
    FLOPS_FIELD_NUMBER: _ClassVar[int]
    COMPILE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    RUN_SECONDS_FIELD_NUMBER: _ClassVar[int]
    name: str
    platform: str
    batch_size: int
    memory: Memory
    memory_per_batch_element: Memory
    flops: int
    compile_seconds: float
    run_seconds: float
    def __init__(self, name: _Optional[str] = ..., platform: _Optional[str] = ..., batch_size: _Optional[int] = ..., memory: _Optional[_Union[Memory, _Mapping]] = ..., memory_per_batch_element: _Optional[_Union[Memory, _Mapping]] = ..., flops: _Optional[int] = ..., compile_seconds: _Optional[float] = ..., run_seconds: _Optional[float] = ...) -> None: ...

class Quantization(_message.Message):
    __slots__ = ("scale", "zero_point", "axis")
    SCALE_FIELD_NUMBER: _ClassVar[int]
    ZERO_POINT_FIELD_NUMBER: _ClassVar[int]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    scale: _containers.RepeatedScalarFieldContainer[float]
    zero_point: _containers.RepeatedScalarFieldContainer[int]
    axis: int
    def __init__(self, scale: _Optional[_Iterable[float]] = ..., zero_point: _Optional[_Iterable[int]] = ..., axis: _Optional[int] = ...) -> None: ...

class PlanTensor(_message.Message):
    __slots__ = ("name", "shape", "dtype", "quant")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    QUANT_FIELD_NUMBER: _ClassVar[int]
    name: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    dtype: str
    quant: Quantization
    def __init__(self, name: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., dtype: _Optional[str] = ..., quant: _Optional[_Union[Quantization, _Mapping]] = ...) -> None: ...

class PlanEdge(_message.Message):
    __slots__ = ("to", "tensors")
    FROM_FIELD_NUMBER: _ClassVar[int]
    TO_FIELD_NUMBER: _ClassVar[int]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    to: str
    tensors: _containers.RepeatedCompositeFieldContainer[PlanTensor]
    def __init__(self, to: _Optional[str] = ..., tensors: _Optional[_Iterable[_Union[PlanTensor, _Mapping]]] = ..., **kwargs) -> None: ...

class PlanGraph(_message.Message):
    __slots__ = ("name", "nodes", "edges")
    NAME_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    EDGES_FIELD_NUMBER: _ClassVar[int]
    name: str
    nodes: _containers.RepeatedCompositeFieldContainer[PlanNode]
    edges: _containers.RepeatedCompositeFieldContainer[PlanEdge]
    def __init__(self, name: _Optional[str] = ..., nodes: _Optional[_Iterable[_Union[PlanNode, _Mapping]]] = ..., edges: _Optional[_Iterable[_Union[PlanEdge, _Mapping]]] = ...) -> None: ...

class PlanNode(_message.Message):
    __slots__ = ("id", "kind", "runs_on", "kernel", "settings", "source", "flops", "bytes", "seconds", "graphs", "shape")
    class SettingsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    RUNS_ON_FIELD_NUMBER: _ClassVar[int]
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    FLOPS_FIELD_NUMBER: _ClassVar[int]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    GRAPHS_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    id: str
    kind: str
    runs_on: str
    kernel: str
    settings: _containers.ScalarMap[str, str]
    source: str
    flops: int
    bytes: int
    seconds: float
    graphs: _containers.RepeatedCompositeFieldContainer[PlanGraph]
    shape: str
    def __init__(self, id: _Optional[str] = ..., kind: _Optional[str] = ..., runs_on: _Optional[str] = ..., kernel: _Optional[str] = ..., settings: _Optional[_Mapping[str, str]] = ..., source: _Optional[str] = ..., flops: _Optional[int] = ..., bytes: _Optional[int] = ..., seconds: _Optional[float] = ..., graphs: _Optional[_Iterable[_Union[PlanGraph, _Mapping]]] = ..., shape: _Optional[str] = ...) -> None: ...

class Plan(_message.Message):
    __slots__ = ("schema_version", "model", "nodes", "edges")
    SCHEMA_VERSION_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    EDGES_FIELD_NUMBER: _ClassVar[int]
    schema_version: int
    model: PlanModel
    nodes: _containers.RepeatedCompositeFieldContainer[PlanNode]
    edges: _containers.RepeatedCompositeFieldContainer[PlanEdge]
    def __init__(self, schema_version: _Optional[int] = ..., model: _Optional[_Union[PlanModel, _Mapping]] = ..., nodes: _Optional[_Iterable[_Union[PlanNode, _Mapping]]] = ..., edges: _Optional[_Iterable[_Union[PlanEdge, _Mapping]]] = ...) -> None: ...
