"""From an MLIR location to an op's name and its place in the user's own source."""

import os
import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from jaxlib.mlir import ir

_OUR_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_NEVER_THE_USERS = re.compile(r"(^|/)jax/(_src|experimental)/|/lib/python[\d.]+/(?!(site|dist)-packages)|^<frozen ")
_INSTALLED = re.compile(r"/(site|dist)-packages/|/bin/[\w-]+$")


class Origin(NamedTuple):
    name: str = ""
    # The kind of op that it was in the source, such as a JAX primitive.
    kind: str = ""
    # "-" is the MLIR text itself.
    file: str = ""
    line: int = 0


def origin(location: Any) -> Origin:
    if isinstance(location, ir.FileLineColLoc):
        return Origin("", "", location.filename, location.start_line)
    names = _outer_names(location)
    kind = names.pop(0).removesuffix(":") if names and names[0].endswith(":") else ""
    return Origin(names[0] if names else "", kind, *_users_frame(location))


def _outer_names(location: Any) -> list[str]:
    if isinstance(location, ir.NameLoc):
        is_kind = location.name_str.endswith(":")
        return [location.name_str, *(_outer_names(location.child_loc) if is_kind else ())]
    if isinstance(location, ir.FusedLoc):
        return [name for each in location.locations for name in _outer_names(each)]
    return _outer_names(location.callee) if isinstance(location, ir.CallSiteLoc) else []


def _frames(location: Any) -> Iterator[Any]:
    """Innermost first."""
    waiting = [location]
    while waiting:
        location = waiting.pop()
        if isinstance(location, ir.FileLineColLoc):
            yield location
        elif isinstance(location, ir.NameLoc):
            waiting.append(location.child_loc)
        elif isinstance(location, ir.CallSiteLoc):
            waiting += [location.caller, location.callee]
        elif isinstance(location, ir.FusedLoc):
            waiting += reversed(location.locations)


def _users_frame(location: Any) -> tuple[str, int]:
    """The innermost frame outside installed libraries, or else the innermost outside JAX."""
    in_a_library = None
    for frame in _frames(location):
        file = frame.filename
        if _may_be_the_users(file):
            if not _INSTALLED.search(file):
                return file, frame.start_line
            in_a_library = in_a_library or (file, frame.start_line)
    return in_a_library or ("", 0)


@cache
def _may_be_the_users(file: str) -> bool:
    return not (file.startswith(_OUR_PACKAGE) or _NEVER_THE_USERS.search(file))
