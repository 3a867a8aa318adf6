"""Compile the loops once for each kind of processor, and load them from then on without importing numba.

Starting numba takes half a second and 100 MB, which is more than scoring a gigabyte does.
"""

from __future__ import annotations

import ctypes
import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np
from platformdirs import user_cache_path

from navier_eval.atomic import write_atomically
from navier_eval.errors import InputError, MachineError

PACKAGE = Path(__file__).parents[1]
SOURCES = ("compiling/*.py", "kernels/*.py", "kernels/loops/*.py", "metrics/moments.py", "formats/hdf5/unshuffling.py")
DIGEST = 32  # bytes

_LOADING = threading.Lock()


def call(name: str, *arguments: np.ndarray[Any, Any] | int) -> None:
    """Run the loop `module.function`, without the GIL. Arrays are C-contiguous, and go as their addresses."""
    with _LOADING:
        function = _function(name, len(arguments))
    function(*(each.ctypes.data if isinstance(each, np.ndarray) else each for each in arguments))


@cache
def _function(name: str, arguments: int) -> Callable[..., None]:
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * arguments)(_engine(name).get_function_address("loop"))


@cache
def _engine(name: str) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    processor = {"cpu": llvm.get_host_cpu_name(), "features": llvm.get_host_cpu_features().flatten()}
    machine = llvm.Target.from_default_triple().create_target_machine(
        **processor, opt=3, codemodel="jitdefault", jit=True
    )
    sources = [path.read_bytes() for pattern in SOURCES for path in sorted(PACKAGE.glob(pattern))]
    identity = hashlib.sha256(
        repr((name, processor, machine.triple, llvmlite.__version__, sources)).encode()
    ).hexdigest()
    path = Path(os.environ.get("NAVIER_EVAL_CACHE") or user_cache_path("navier-eval"), f"loops-{identity[:32]}.bin")
    code = _stored(path)
    if not code:
        code = _compiled(name, machine)
        with suppress(OSError, InputError, MachineError):  # with a read-only home, each process compiles
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            write_atomically(path, hashlib.sha256(code).digest() + code)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


def _stored(path: Path) -> bytes | None:
    """Damaged code would crash the process, so it comes with its hash."""
    with suppress(OSError):
        content = path.read_bytes()
        if hashlib.sha256(content[DIGEST:]).digest() == content[:DIGEST]:
            return content[DIGEST:]
    return None


def _compiled(name: str, machine: Any) -> bytes:
    home, _, own = name.rpartition(".")
    function = getattr(import_module(f"navier_eval.{home}"), own)()
    module = llvm.parse_assembly(function.inspect_llvm())
    for each in module.functions:
        if each.name == function.native_name:
            each.name = "loop"
        elif not each.is_declaration:
            each.linkage = "internal"
    # numba adds code that reports exceptions to Python. The loops raise none, so it is dead.
    pruning = llvm.create_new_module_pass_manager()
    pruning.add_ipsccp_pass()
    pruning.add_simplify_cfg_pass()
    pruning.add_global_dead_code_eliminate_pass()
    pruning.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return bytes(machine.emit_object(module))
