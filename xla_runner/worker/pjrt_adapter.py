"""A PJRT plugin behind the same requests as jaxlib. Each public method of PluginAdapter is one request."""

import ctypes as c
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from xla_runner.worker import pjrt_api, pjrt_plugins
from xla_runner.worker.pjrt_api import PluginError, array_of, read_array, read_text, structure

# The plugin copies an argument before the call returns, so it owns what it is donated.
_COPY_DURING_CALL = 0
_GPUS = ("cuda", "rocm")
_KINDS_OF_ERROR = {
    pjrt_api.RESOURCE_EXHAUSTED: "the device has too little memory",
    pjrt_api.UNIMPLEMENTED: "the plugin does not implement this",
}


class _Loaded(NamedTuple):
    handle: int
    # The same, for the functions that only describe it.
    description: int
    devices: list[int]
    output_count: int
    # For each parameter, its minor-to-major order and its tiles, or None for the device's default.
    layouts: list[Any]


class PluginAdapter:
    def __init__(self, backend: str, devices: int) -> None:
        self._backend = backend
        self._device_count = devices
        self._executables: dict[int, _Loaded] = {}

    def describe(self, error: Exception) -> str:
        # The message alone can be as short as an opcode.
        kind = _KINDS_OF_ERROR.get(error.code) if isinstance(error, PluginError) else None
        return f"{kind}: {error}" if kind else str(error)

    @cached_property
    def _path(self) -> str:
        return pjrt_plugins.find(self._backend)

    @cached_property
    def _plugin(self) -> pjrt_api.Plugin:
        plugin = pjrt_api.Plugin(self._path)
        pjrt_plugins.register_handlers(self._path, plugin.address)
        return plugin

    @cached_property
    def _client(self) -> int:
        # Two sides or several jobs share a GPU, so none may reserve most of its memory.
        options: dict[str, bytes | bool | int] = {"cpu_device_count": self._device_count, "preallocate": False}
        while True:
            try:
                return int(self._plugin.call("Client_Create", options=pjrt_api.named_values(options)).client)
            except PluginError as error:
                # Nothing says what kind of device a plugin is for until it has a client.
                refused = next((name for name in options if name in str(error)), None)
                if refused is None:
                    raise RuntimeError(
                        f"the plugin {self._path} found no device that it can use. "
                        f"Is there one, and is its driver installed? It says: {error}"
                    ) from None
                del options[refused]

    def library(self) -> dict[str, Any]:
        """What is known with no device."""
        return {"path": self._path, "stablehlo": self._plugin.integer_lists().get("stablehlo_current_version")}

    def about(self) -> dict[str, str]:
        named = self._plugin.call("Client_PlatformName", client=self._client)
        name = read_text(named.name, named.name_count).lower()
        return {"version": f"PJRT C API {self._plugin.version}", "device": f"{'gpu' if name in _GPUS else name}:0"}

    def compile(
        self, key: int, code: bytes, form: str, options: bytes, devices: int, layouts: list[Any]
    ) -> dict[str, Any]:
        call = self._plugin.call
        available = call("Client_AddressableDevices", client=self._client).devices_count
        if available < devices:
            raise RuntimeError(f"the module needs {devices} devices; the plugin has {available}")
        program = structure("Program", code=code, format=form.encode())
        handle = call("Client_Compile", client=self._client, program=program, options=options).executable
        description = call("LoadedExecutable_GetExecutable", loaded=handle).executable
        placed = call("LoadedExecutable_AddressableDevices", executable=handle)
        self._executables[key] = _Loaded(
            handle,
            description,
            read_array(c.c_void_p, placed.devices, placed.devices_count),
            call("Executable_NumOutputs", executable=description).count,
            layouts,
        )
        return {}

    def compile_for(self, target: bytes, code: bytes, form: str, options: bytes, devices: int) -> None:
        """Compile for the GPU that `target` describes, which need not be there."""
        call = self._plugin.call
        wanted = pjrt_api.named_values({"target_config": target, "topology": f"1x1x{devices}".encode()})
        try:
            topology = call("TopologyDescription_Create", name=b"", options=wanted).topology
        except PluginError as error:
            raise RuntimeError(f"the plugin cannot compile for this target: {error}") from None
        try:
            program = structure("Program", code=code, format=form.encode())
            compiled = call("Compile", topology=topology, program=program, options=options)
            call("Executable_Destroy", executable=compiled.executable)
        finally:
            call("TopologyDescription_Destroy", topology=topology)

    def run(self, key: int, arguments: list[list[Any]], fetch: list[int], donate: bool) -> list[list[Any]]:
        """Arguments and results hold one array for each device."""
        loaded, call = self._executables[key], self._plugin.call
        with ExitStack() as buffers:

            def owned(buffer: int) -> int:
                buffers.callback(call, "Buffer_Destroy", buffer=buffer)
                return buffer

            layouts = loaded.layouts or [None] * len(arguments)
            inputs = [
                [owned(self._put(each[at], device, layout)) for each, layout in zip(arguments, layouts, strict=True)]
                for at, device in enumerate(loaded.devices)
            ]
            outputs = [array_of(c.c_void_p, [None] * loaded.output_count) for _ in loaded.devices]
            events = array_of(c.c_void_p, [None] * len(loaded.devices))
            call(
                "LoadedExecutable_Execute",
                executable=loaded.handle,
                options=structure("ExecuteOptions"),
                arguments=_pointers_to([array_of(c.c_void_p, each) for each in inputs]),
                device_count=len(loaded.devices),
                argument_count=len(arguments),
                outputs=_pointers_to(outputs),
                events=events,
            )
            results = [[owned(buffer) for buffer in each] for each in outputs]
            for event in events:
                self._plugin.wait(event)
            return [[self._get(each[position]) for each in results] for position in fetch]

    @cached_property
    def _lays_arrays_out(self) -> bool:
        """Some plugins ignore the layout that an argument is to have, or only label the buffer with it."""
        found = self._plugin.call("Client_AddressableDevices", client=self._client)
        [device] = read_array(c.c_void_p, found.devices, 1)
        probe, column_major = np.arange(6, dtype=np.int32).reshape(2, 3), [0, 1]
        with suppress(PluginError), ExitStack() as cleaning:
            buffer = self._copy_to_device(probe, device, pjrt_api.memory_layout(column_major))
            cleaning.callback(self._plugin.call, "Buffer_Destroy", buffer=buffer)
            return self._minor_to_major(buffer, 2) == column_major and np.array_equal(self._get(buffer), probe)
        return False

    def _put(self, array: Any, device: int, layout: Any) -> int:
        if not layout:
            return self._copy_to_device(array, device, None)
        minor_to_major, tiles = layout
        if self._lays_arrays_out:
            return self._copy_to_device(array, device, pjrt_api.memory_layout(minor_to_major, tiles))
        if tiles:
            raise RuntimeError("the plugin cannot give an argument the tiled layout that the module declares")
        # The same bytes, put in order here.
        return self._copy_to_device(array.transpose(minor_to_major[::-1]).reshape(array.shape), device, None)

    def _minor_to_major(self, buffer: int, rank: int) -> list[int]:
        with _if_implemented():
            layout = self._plugin.call("Buffer_GetMemoryLayout", buffer=buffer)
            if layout.type == pjrt_api.TILED_LAYOUT and layout.minor_to_major_count == rank:
                return read_array(c.c_int64, layout.minor_to_major, rank)
        return list(reversed(range(rank)))

    def _copy_to_device(self, array: Any, device: int, layout: Any) -> int:
        if array.dtype.name not in pjrt_api.ELEMENT_NUMBERS:
            raise RuntimeError(f"an argument of type {array.dtype.name} cannot be passed to a plugin")
        dense = np.ravel(array)
        made = self._plugin.call(
            "Client_BufferFromHostBuffer",
            client=self._client,
            data=dense.ctypes.data,
            type=pjrt_api.ELEMENT_NUMBERS[array.dtype.name],
            dims=array_of(c.c_int64, array.shape),
            semantics=_COPY_DURING_CALL,
            device=device,
            layout=layout,
        )
        self._plugin.wait(made.done)
        return int(made.buffer)

    def _get(self, buffer: int) -> Any:
        call = self._plugin.call
        sized = call("Buffer_Dimensions", buffer=buffer)
        with _if_implemented():
            sized = call("Buffer_UnpaddedDimensions", buffer=buffer)
        dims = read_array(c.c_int64, sized.dims, sized.dims_count)
        element = pjrt_api.ELEMENT_NAMES[call("Buffer_ElementType", buffer=buffer).type]
        # It is fetched in the device's order of axes, because some plugins give that whatever they are asked for.
        minor_to_major = self._minor_to_major(buffer, len(dims))
        order = minor_to_major[::-1]
        stored = np.empty([dims[axis] for axis in order], element)
        if stored.size:
            place = {"destination": stored.ctypes.data, "destination_count": stored.nbytes}
            untiled = pjrt_api.memory_layout(minor_to_major)
            self._plugin.wait(call("Buffer_ToHostBuffer", buffer=buffer, layout=untiled, **place).event)
        return stored.transpose(np.argsort(order))

    def optimized(self, key: int) -> dict[str, Any]:
        """The module after the compiler's passes, and the name of its format."""
        description, call = self._executables[key].description, self._plugin.call
        program = structure("Program")
        # The first call gives the size.
        call("Executable_OptimizedProgram", executable=description, program=program)
        code = c.create_string_buffer(program.code_count)
        program.code = c.addressof(code)
        call("Executable_OptimizedProgram", executable=description, program=program)
        return {"code": code.raw, "form": read_text(program.format, program.format_count)}

    def memory(self, key: int) -> dict[str, int]:
        used = self._plugin.call("Executable_GetCompiledMemoryStats", executable=self._executables[key].description)
        return {
            "argument_bytes": used.arguments,
            "output_bytes": used.outputs,
            "temporary_bytes": used.temporary,
            "peak_bytes": used.peak,
        }

    def release(self, keys: list[int]) -> None:
        for key in keys:
            if loaded := self._executables.pop(key, None):
                self._plugin.call("Executable_Destroy", executable=loaded.description)
                self._plugin.call("LoadedExecutable_Destroy", executable=loaded.handle)


@contextmanager
def _if_implemented() -> Iterator[None]:
    try:
        yield
    except PluginError as error:
        if error.code != pjrt_api.UNIMPLEMENTED:
            raise


def _pointers_to(arrays: list[Any]) -> Any:
    pointers = array_of(c.c_void_p, [c.addressof(each) for each in arrays])
    pointers.referents = arrays
    return pointers
