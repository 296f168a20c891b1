"""Adds `mpi queues` and `mpi communicators` to gdb: `source mpiq_gdb.py`.

It loads libmpiq.so, and answers the DLL's questions from gdb's own symbols, types and memory.
The DLL is $MPIQ_DLL, or the one installed with this script, or what `mpiq path dll` prints.
"""

from __future__ import annotations

import ctypes
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import POINTER, byref, c_char, c_char_p, c_int, c_long, c_ulong, c_void_p
from functools import lru_cache
from pathlib import Path
from typing import Any

import gdb

OK, NO_INFORMATION, END_OF_LIST = 0, 1, 2
QUEUES = ("sends", "receives", "unexpected")
STATUSES = ("pending", "matched", "complete")
HERE = Path(__file__).resolve().parent
# There is one image and one process at a time, so any handle that is not NULL will do.
HANDLE = c_void_p(1)


class Communicator(ctypes.Structure):
    _fields_ = (("unique_id", c_ulong), ("rank", c_long), ("size", c_long), ("name", c_char * 64))


class Operation(ctypes.Structure):
    _fields_ = (
        ("status", c_int),
        ("peer", c_long),
        ("world_peer", c_long),
        ("tag_wild", c_int),
        ("tag", c_long),
        ("length", c_long),
        ("system_buffer", c_int),
        ("buffer", c_ulong),
        ("actual_peer", c_long),
        ("actual_world_peer", c_long),
        ("actual_tag", c_long),
        ("actual_length", c_long),
        ("extra_text", c_char * 64 * 5),
    )


def printable(text: bytes) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text.decode(errors="replace"))


@lru_cache(maxsize=1)
def load_dll() -> ctypes.CDLL:
    installed = HERE.parent.parent / "lib" / "libmpiq.so"
    path = os.environ.get("MPIQ_DLL") or (str(installed) if installed.exists() else None)
    try:
        dll = ctypes.CDLL(path or os.fsdecode(subprocess.check_output(["mpiq", "path", "dll"]).rstrip(b"\n")))
    except (OSError, subprocess.CalledProcessError) as error:
        raise gdb.GdbError(f"cannot load libmpiq.so: {error}; set MPIQ_DLL to its path") from None
    dll.mqs_dll_error_string.restype = c_char_p
    return dll


def field_offset(outer: gdb.Type, name: str) -> tuple[int, gdb.Type] | None:
    """A member's offset and type, looking into unnamed members as C does."""
    outer = outer.strip_typedefs()
    if outer.code not in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION):
        return None
    for field in outer.fields():
        if field.type is None or field.bitpos is None:
            continue
        found = (0, field.type) if field.name == name else None if field.name else field_offset(field.type, name)
        if found:
            return field.bitpos // 8 + found[0], found[1]
    return None


class Host:
    """The callbacks. No exception may leave one, since ctypes would pass garbage on."""

    def __init__(self) -> None:
        self.info: dict[str, int | None] = {"image": None, "process": None}
        self.types: list[gdb.Type] = []
        self.swaps = ("big" in gdb.execute("show endian", to_string=True)) != (sys.byteorder == "big")
        self.alive: list[object] = []
        self.basic = self.table(None, None, None, None, *self.slot("image"), *self.slot("process"))
        self.image = self.table(
            ctypes.CFUNCTYPE(None, c_void_p, POINTER(c_int))(self.get_type_sizes),
            None,
            ctypes.CFUNCTYPE(c_int, c_void_p, c_char_p, POINTER(c_ulong))(self.find_symbol),
            ctypes.CFUNCTYPE(c_void_p, c_void_p, c_char_p, c_int)(self.find_type),
            ctypes.CFUNCTYPE(c_int, c_void_p, c_char_p)(self.field_offset),
            ctypes.CFUNCTYPE(c_int, c_void_p)(lambda handle: self.types[handle - 1].sizeof),
        )
        self.process = self.table(
            None,
            ctypes.CFUNCTYPE(c_void_p, c_void_p)(lambda process: process),
            ctypes.CFUNCTYPE(c_int, c_void_p, c_ulong, c_int, c_void_p)(self.fetch_data),
            ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_void_p, c_int)(self.target_to_host),
        )

    def table(self, *callbacks: Any) -> ctypes.Array[c_void_p]:
        self.alive.extend(callbacks)
        return (c_void_p * len(callbacks))(*(ctypes.cast(callback, c_void_p) for callback in callbacks))

    def slot(self, name: str) -> tuple[object, object]:
        put = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)(lambda _, info: self.info.update({name: info}))
        return put, ctypes.CFUNCTYPE(c_void_p, c_void_p)(lambda _: self.info[name])

    def get_type_sizes(self, _: int, sizes: Any) -> None:
        for index, name in enumerate(("short", "int", "long", "long long")):
            sizes[index] = gdb.lookup_type(name).sizeof
        sizes[4] = gdb.lookup_type("char").pointer().sizeof

    def find_symbol(self, _: int, name: bytes, address: Any) -> int:
        try:
            address[0] = int(gdb.parse_and_eval(f"(unsigned long) &{name.decode()}"))
        except gdb.error:
            return NO_INFORMATION
        return OK

    def find_type(self, _: int, name: bytes, language: int) -> int | None:
        try:
            self.types.append(gdb.lookup_type(name.decode()).strip_typedefs())
        except gdb.error:
            return None
        return len(self.types)

    def field_offset(self, handle: int, path: bytes) -> int:
        total, inner = 0, self.types[handle - 1]
        for name in path.decode().split("."):
            found = field_offset(inner, name)
            if not found:
                return -1
            total, inner = total + found[0], found[1]
        return total

    def fetch_data(self, _: int, address: int, size: int, into: int) -> int:
        try:
            ctypes.memmove(into, bytes(gdb.selected_inferior().read_memory(address, size)), size)
        except (gdb.error, KeyboardInterrupt):
            return NO_INFORMATION
        return OK

    def target_to_host(self, _: int, source: int, into: int, size: int) -> None:
        ctypes.memmove(into, ctypes.string_at(source, size)[:: -1 if self.swaps else 1], size)


def more(result: int, message: c_char_p | None = None) -> bool:
    """False at the end of a list; any other failure is an error."""
    if result in (OK, END_OF_LIST):
        return result == OK
    raise gdb.GdbError(printable((message and message.value) or load_dll().mqs_dll_error_string(result)))


@contextmanager
def session() -> Iterator[ctypes.CDLL]:
    if not gdb.selected_inferior().threads():
        raise gdb.GdbError("there is no process; attach to a rank, or open a core file")
    dll, host, message = load_dll(), Host(), c_char_p()
    language = gdb.parameter("language")
    # Names are looked up as C, also in a Fortran program.
    gdb.execute("set language c", to_string=True)
    try:
        dll.mqs_setup_basic_callbacks(host.basic)
        more(dll.mqs_setup_image(HANDLE, host.image))
        more(dll.mqs_image_has_queues(HANDLE, byref(message)), message)
        more(dll.mqs_setup_process(HANDLE, host.process))
        more(dll.mqs_process_has_queues(HANDLE, byref(message)), message)
        more(dll.mqs_update_communicator_list(HANDLE))
        yield dll
    finally:
        dll.mqs_destroy_process_info(c_void_p(host.info["process"]))
        dll.mqs_destroy_image_info(c_void_p(host.info["image"]))
        gdb.execute(f"set language {language}", to_string=True)


def group_lines(dll: ctypes.CDLL, communicator: Communicator) -> Iterator[str]:
    ranks = (c_int * communicator.size)()
    known = dll.mqs_get_comm_group(HANDLE, ranks) == OK
    shown = " ".join(str(rank) for rank in ranks[:64]) + (" ..." if len(ranks) > 64 else "")
    yield f"world ranks: {shown if known else 'no information'}"


def describe(queue: str, operation: Operation) -> str:
    remarks = [printable(line.value) for line in operation.extra_text if line.value]
    no_peer = "an unknown rank" if any("Rank -1" in remark for remark in remarks) else "any source"
    world = "unknown" if operation.world_peer < 0 else operation.world_peer
    facts = [
        STATUSES[operation.status],
        "unknown length" if operation.length < 0 else f"{operation.length} bytes",
        ("to " if queue == "sends" else "from ")
        + (no_peer if operation.peer < 0 else f"{operation.peer} (world {world})"),
        "any tag" if operation.tag_wild else f"tag {operation.tag}",
        f"buffer {operation.buffer:#x}",
    ]
    if queue == "receives" and operation.actual_peer >= 0:
        facts.append(f"got {operation.actual_length} bytes from {operation.actual_peer}, tag {operation.actual_tag}")
    return ", ".join(facts) + "".join(f" [{remark}]" for remark in remarks)


def queue_lines(dll: ctypes.CDLL, _: Communicator) -> Iterator[str]:
    for number, queue in enumerate(QUEUES):
        result = dll.mqs_setup_operation_iterator(HANDLE, number)
        if result == NO_INFORMATION:
            yield f"{queue}: no information"
            continue
        operation, lines = Operation(), []
        while more(result) and more(dll.mqs_next_operation(HANDLE, byref(operation))):
            lines.append("  " + describe(queue, operation))
        yield f"{queue}: {len(lines) or 'none'}"
        yield from lines


class Listing(gdb.Command):
    def __init__(self, name: str, summary: str, lines: Callable[[ctypes.CDLL, Communicator], Iterator[str]]) -> None:
        self.__doc__ = f"{summary}\nUsage: {name} [COMMUNICATOR]"
        self.lines = lines
        super().__init__(name, gdb.COMMAND_STATUS)

    def invoke(self, argument: str, from_tty: bool) -> None:
        names = []
        with session() as dll:
            communicator, result = Communicator(), dll.mqs_setup_communicator_iterator(HANDLE)
            while more(result) and more(dll.mqs_get_communicator(HANDLE, byref(communicator))):
                names.append(printable(communicator.name) or "(unnamed)")
                if argument in ("", names[-1]):
                    print(f"{names[-1]}: rank {communicator.rank} of {communicator.size}")
                    print("\n".join(f"  {line}" for line in self.lines(dll, communicator)))
                result = dll.mqs_next_communicator(HANDLE)
        if not names:
            raise gdb.GdbError("there are no communicators: MPI has not begun, or has ended")
        if argument and argument not in names:
            raise gdb.GdbError(f"communicator not found; the communicators are {', '.join(names)}")


class Mpi(gdb.Command):
    """Show the state of MPI in the current process."""

    def __init__(self) -> None:
        super().__init__("mpi", gdb.COMMAND_STATUS, gdb.COMPLETE_NONE, True)


Mpi()
Listing("mpi communicators", "List MPI communicators, with their members' world ranks.", group_lines)
Listing("mpi queues", "List pending MPI sends and receives, and unexpected messages.", queue_lines)
