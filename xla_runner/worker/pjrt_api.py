"""The PJRT C API, as far as we call it. Its specification is XLA's `xla/pjrt/c/pjrt_c_api.h`."""

import ctypes as c
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

_MAJOR_VERSION = 0
RESOURCE_EXHAUSTED, UNIMPLEMENTED = 8, 12
# The members of PJRT_Buffer_Type, from 1, as numpy names them.
_ELEMENT_TYPES = """bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 bfloat16 complex64
    complex128 float8_e5m2 float8_e4m3fn float8_e4m3b11fnuz float8_e5m2fnuz float8_e4m3fnuz int4 uint4 token int2 uint2
    float8_e4m3 float8_e3m4 float8_e8m0fnu float4_e2m1fn int1 uint1 float6_e2m3fn float6_e3m2fn"""
ELEMENT_NAMES = dict(enumerate(_ELEMENT_TYPES.split(), 1))
ELEMENT_NUMBERS = {name: number for number, name in ELEMENT_NAMES.items()}
TILED_LAYOUT = 0
_STRING, _INTEGER, _INTEGERS, _FLOAT, _BOOL = range(5)

# A field is a pointer unless its name says otherwise. NAME[] is a pointer followed by the count NAME_count.
_FIELD_TYPES = {"": c.c_void_p, "size": c.c_size_t, "int": c.c_int, "int64": c.c_int64, "bool": c.c_bool}
# Each function's position in PJRT_Api, and the fields of its arguments.
_FUNCTIONS = {
    "Error_Destroy": (0, "error"),
    "Error_Message": (1, "error message[]"),
    "Error_GetCode": (2, "error code:int"),
    "Plugin_Initialize": (3, ""),
    "Plugin_Attributes": (4, "attributes[]"),
    "Event_Destroy": (5, "event"),
    "Event_Await": (8, "event"),
    "Client_Create": (10, "options[] get get_argument put put_argument client try_get try_get_argument"),
    "Client_PlatformName": (12, "client name[]"),
    "Client_PlatformVersion": (14, "client version[]"),
    "Client_AddressableDevices": (16, "client devices[]"),
    "Client_Compile": (20, "client program options[] executable"),
    "Client_BufferFromHostBuffer": (
        22,
        "client data type:int dims[] byte_strides[] semantics:int device memory layout done buffer",
    ),
    "Executable_Destroy": (40, "executable"),
    "Executable_NumOutputs": (44, "executable count:size"),
    "Executable_OptimizedProgram": (48, "executable program"),
    "LoadedExecutable_Destroy": (50, "executable"),
    "LoadedExecutable_GetExecutable": (51, "loaded executable"),
    "LoadedExecutable_AddressableDevices": (52, "executable devices[]"),
    "LoadedExecutable_Execute": (
        55,
        "executable options arguments device_count:size argument_count:size outputs events device",
    ),
    "Buffer_Destroy": (58, "buffer"),
    "Buffer_ElementType": (59, "buffer type:int"),
    "Buffer_Dimensions": (60, "buffer dims[]"),
    "Buffer_UnpaddedDimensions": (61, "buffer dims[]"),
    # The PJRT_Buffer_MemoryLayout that it gives is spelled out.
    "Buffer_GetMemoryLayout": (
        63,
        "buffer layout_size:size layout_extension tiled_size:size tiled_extension minor_to_major[] "
        "tile_dims tile_ranks tile_count:size type:int",
    ),
    "Buffer_ToHostBuffer": (70, "buffer layout destination[] event"),
    "TopologyDescription_Create": (82, "name[] options[] topology"),
    "TopologyDescription_Destroy": (83, "topology"),
    "Compile": (89, "topology program options[] client executable"),
    "Executable_GetCompiledMemoryStats": (
        96,
        "executable code:int64 arguments:int64 outputs:int64 aliased:int64 temporary:int64 host_code:int64 "
        "host_arguments:int64 host_outputs:int64 host_aliased:int64 host_temporary:int64 peak:int64",
    ),
}
_STRUCTURES = {
    "Program": "code[] format[]",
    "NamedValue": "name[] type:int value value_count:size",
    "TiledLayout": "minor_to_major[] tile_dims tile_ranks tile_count:size",
    "ExecuteOptions": "sends receives send_count:size receive_count:size launch:int not_donated[] context location "
    "task_count:size tasks incarnations slices",
}
# A plugin refuses arguments that are shorter than its own release's, and takes zero for "not given".
_ROOM_FOR_NEWER_FIELDS = 16


@cache
def _layout(fields: str, open_ended: bool = False) -> Any:
    declared: list[tuple[str, Any]] = [("struct_size", c.c_size_t), ("extension", c.c_void_p)]
    for field in fields.split():
        name, _, kind = field.removesuffix("[]").partition(":")
        declared.append((name, _FIELD_TYPES[kind]))
        if field.endswith("[]"):
            declared.append((f"{name}_count", c.c_size_t))
    if open_ended:
        declared.append(("newer_fields", c.c_void_p * _ROOM_FOR_NEWER_FIELDS))
    return type("Structure", (c.Structure,), {"_fields_": declared})


def _filled(layout: Any, values: Mapping[str, Any]) -> Any:
    """Bytes, arrays and structures stand for their address, and live as long as the result."""
    made = layout(struct_size=c.sizeof(layout))
    made.referents = list(values.values())
    for name, value in values.items():
        if isinstance(value, bytes | c.Array) and hasattr(made, f"{name}_count"):
            setattr(made, f"{name}_count", len(value))
        if isinstance(value, bytes):
            value = c.cast(c.c_char_p(value), c.c_void_p).value
        elif isinstance(value, c.Array | c.Structure):
            value = c.addressof(value)
        setattr(made, name, value)
    return made


def structure(kind: str, /, **values: Any) -> Any:
    return _filled(_layout(_STRUCTURES[kind], open_ended=kind == "ExecuteOptions"), values)


def array_of(element: Any, items: Sequence[Any]) -> Any:
    made = (element * len(items))(*items)
    made.referents = items
    return made


def read_array(element: Any, address: int | None, count: int) -> list[Any]:
    return list((element * count).from_address(address)) if address else []


def read_text(address: int | None, count: int) -> str:
    return c.string_at(address, count).decode(errors="replace") if address else ""


def named_values(options: Mapping[str, bytes | bool | int]) -> Any:
    kinds = {bytes: _STRING, bool: _BOOL, int: _INTEGER}
    values = [
        structure("NamedValue", name=name.encode(), type=kinds[type(value)], value_count=1, value=value)
        for name, value in options.items()
    ]
    return array_of(_layout(_STRUCTURES["NamedValue"], open_ended=False), values)


class _MemoryLayout(c.Structure):
    _fields_ = (
        ("struct_size", c.c_size_t),
        ("extension", c.c_void_p),
        ("tiled", _layout(_STRUCTURES["TiledLayout"], open_ended=False)),
        ("type", c.c_int),
    )


def memory_layout(minor_to_major: Sequence[int], tiles: Sequence[Sequence[int]] = ()) -> Any:
    tiled = structure(
        "TiledLayout",
        minor_to_major=array_of(c.c_int64, minor_to_major),
        tile_dims=array_of(c.c_int64, [size for tile in tiles for size in tile]),
        tile_ranks=array_of(c.c_size_t, [len(tile) for tile in tiles]),
        tile_count=len(tiles),
    )
    layout = _MemoryLayout(c.sizeof(_MemoryLayout), None, tiled)
    layout.referents = tiled
    return layout


class PluginError(RuntimeError):
    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


class _Header(c.Structure):
    """What precedes the functions in PJRT_Api."""

    _fields_ = (
        ("struct_size", c.c_size_t),
        ("extension", c.c_void_p),
        ("version_size", c.c_size_t),
        ("version_extension", c.c_void_p),
        ("major", c.c_int),
        ("minor", c.c_int),
    )


_Function = c.CFUNCTYPE(c.c_void_p, c.c_void_p)


class Plugin:
    def __init__(self, path: str) -> None:
        try:
            entry = c.CDLL(path).GetPjrtApi
        except OSError as error:
            raise RuntimeError(f"the PJRT plugin cannot be loaded: {error}") from None
        except AttributeError:
            raise RuntimeError(f"{path} is no PJRT plugin: it does not export GetPjrtApi") from None
        entry.restype = c.c_void_p
        self.address: int = entry()
        header = _Header.from_address(self.address)
        self.version = f"{header.major}.{header.minor}"
        if header.major != _MAJOR_VERSION:
            raise RuntimeError(f"{path} speaks version {self.version} of the PJRT C API, which is not supported")
        count = (header.struct_size - c.sizeof(header)) // c.sizeof(c.c_void_p)
        self._functions = read_array(c.c_void_p, self.address + c.sizeof(header), count)
        self.call("Plugin_Initialize")

    def _invoke(self, function: str, values: Mapping[str, Any]) -> tuple[Any, int | None]:
        position, fields = _FUNCTIONS[function]
        if position >= len(self._functions) or not self._functions[position]:
            raise PluginError(f"the plugin has no PJRT_{function}", UNIMPLEMENTED)
        arguments = _filled(_layout(fields, open_ended=True), values)
        return arguments, _Function(self._functions[position])(c.addressof(arguments))

    def call(self, function: str, /, **values: Any) -> Any:
        """Gives the arguments, in which the function has stored its results."""
        arguments, error = self._invoke(function, values)
        if not error:
            return arguments
        said, _ = self._invoke("Error_Message", {"error": error})
        message = read_text(said.message, said.message_count)
        code = self._invoke("Error_GetCode", {"error": error})[0].code
        self._invoke("Error_Destroy", {"error": error})
        raise PluginError(message, code)

    def wait(self, event: int | None) -> None:
        if event:
            try:
                self.call("Event_Await", event=event)
            finally:
                self.call("Event_Destroy", event=event)

    def integer_lists(self) -> dict[str, list[int]]:
        """Those of the plugin's attributes that are lists of integers, as its versions are."""
        found = self.call("Plugin_Attributes")
        values = read_array(_layout(_STRUCTURES["NamedValue"]), found.attributes, found.attributes_count)
        return {
            read_text(each.name, each.name_count): read_array(c.c_int64, each.value, each.value_count)
            for each in values
            if each.type == _INTEGERS
        }
