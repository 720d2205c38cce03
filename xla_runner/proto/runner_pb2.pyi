from xla_runner.proto import xla_data_pb2 as _xla_data_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ScalarProto(_message.Message):
    __slots__ = ("i32", "i64")
    I32_FIELD_NUMBER: _ClassVar[int]
    I64_FIELD_NUMBER: _ClassVar[int]
    i32: int
    i64: int
    def __init__(self, i32: _Optional[int] = ..., i64: _Optional[int] = ...) -> None: ...

class TensorProto(_message.Message):
    __slots__ = ("dtype", "offset", "sizes", "strides", "inout", "contents")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SIZES_FIELD_NUMBER: _ClassVar[int]
    STRIDES_FIELD_NUMBER: _ClassVar[int]
    INOUT_FIELD_NUMBER: _ClassVar[int]
    CONTENTS_FIELD_NUMBER: _ClassVar[int]
    dtype: _xla_data_pb2.PrimitiveType
    offset: int
    sizes: _containers.RepeatedScalarFieldContainer[int]
    strides: _containers.RepeatedScalarFieldContainer[int]
    inout: bool
    contents: bytes
    def __init__(self, dtype: _Optional[_Union[_xla_data_pb2.PrimitiveType, str]] = ..., offset: _Optional[int] = ..., sizes: _Optional[_Iterable[int]] = ..., strides: _Optional[_Iterable[int]] = ..., inout: bool = ..., contents: _Optional[bytes] = ...) -> None: ...

class ArgumentProto(_message.Message):
    __slots__ = ("scalar", "tensor")
    SCALAR_FIELD_NUMBER: _ClassVar[int]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    scalar: ScalarProto
    tensor: TensorProto
    def __init__(self, scalar: _Optional[_Union[ScalarProto, _Mapping]] = ..., tensor: _Optional[_Union[TensorProto, _Mapping]] = ...) -> None: ...

class ResultProto(_message.Message):
    __slots__ = ("scalar", "tensor")
    SCALAR_FIELD_NUMBER: _ClassVar[int]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    scalar: ScalarProto
    tensor: TensorProto
    def __init__(self, scalar: _Optional[_Union[ScalarProto, _Mapping]] = ..., tensor: _Optional[_Union[TensorProto, _Mapping]] = ...) -> None: ...

class ArgumentsProto(_message.Message):
    __slots__ = ("arguments",)
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    arguments: _containers.RepeatedCompositeFieldContainer[ArgumentProto]
    def __init__(self, arguments: _Optional[_Iterable[_Union[ArgumentProto, _Mapping]]] = ...) -> None: ...

class ResultsProto(_message.Message):
    __slots__ = ("results",)
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[ResultProto]
    def __init__(self, results: _Optional[_Iterable[_Union[ResultProto, _Mapping]]] = ...) -> None: ...
