"""CmdStan and cmdstanpy, behind one module: finding the toolchain, writing its input, and the cache of executables."""

import hashlib
import os
import platform
import re
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from ...common.errors import EngineError, InputError
from ...common.runtime.progress import announce
from .processes import run_all

INSTALL = (
    "Install it with `conda install -c conda-forge cmdstan` (which brings a compiler), or with "
    "`python -m cmdstanpy.install_cmdstan`, or set CMDSTAN to its folder. The `laplace` engine works without it."
)
# The range checks are turned off by their flag: CmdStan's own switch would rebuild its main program, in its folder.
MAKE_OPTIONS = ("STANCFLAGS=--O1", "O=2", "CXXFLAGS_NO_RANGE_CHECKS=-DSTAN_NO_RANGE_CHECKS")


def require_cmdstan() -> Path:
    """CmdStan's folder: the one that CMDSTAN names, this conda environment's, or one that cmdstanpy installed."""
    bundled = Path(sys.prefix) / "bin" / "cmdstan"
    if not os.environ.get("CMDSTAN") and (bundled / "makefile").is_file():
        return bundled
    from cmdstanpy import cmdstan_path

    try:
        return Path(cmdstan_path()).resolve()
    except ValueError as error:
        named = f" at {os.environ['CMDSTAN']}" if os.environ.get("CMDSTAN") else ""
        raise InputError(f"The Stan engines need CmdStan, which was not found{named}. {INSTALL}") from error


def write_json(path: Path, values: Mapping[str, Any]) -> None:
    from cmdstanpy import write_stan_json

    write_stan_json(str(path), values)


def without_comments(code: str) -> str:
    """The program without its `//` comments, which may name the user's columns and do not change the executable."""
    return re.sub(r'("[^"\n]*"|/\*.*?\*/)| *//[^\n]*', r"\1", code, flags=re.DOTALL)


def executable(code: str) -> Path:
    """The compiled program, from the cache if it is there."""
    cmdstan = require_cmdstan()
    # An executable is linked to the libraries of the CmdStan that built it, whose version is in its makefile.
    makefile = (cmdstan / "makefile").read_text()
    identity = (without_comments(code), str(cmdstan), makefile, platform.machine(), MAKE_OPTIONS)
    cache = Path(os.environ.get("ANIMALBAYES_CACHE") or user_cache_path("animalbayes")).absolute() / "stan"
    target = cache / hashlib.sha256(repr(identity).encode()).hexdigest()[:24]
    if target.is_file():
        return target
    announce("Compiling the Stan program (once for each kind of model)")
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            if not target.is_file():
                _build(code, cmdstan, target)
    except OSError as error:
        raise EngineError(
            f"The Stan program could not be stored in {cache}: {error}. Set ANIMALBAYES_CACHE to a writable folder."
        ) from error
    return target


def _build(code: str, cmdstan: Path, target: Path) -> None:
    """The executable takes its name only when it is whole. It is built elsewhere, as make cannot take every path."""
    environment = _build_environment()
    with tempfile.TemporaryDirectory(prefix="animalbayes-") as folder:
        built = Path(folder) / "animal_model"
        built.with_suffix(".stan").write_text(code, encoding="utf-8")
        command = ["make", *MAKE_OPTIONS, str(built)]
        run_all(
            [command], what="Compiling the Stan program", folder=cmdstan, environment=environment | {"TMPDIR": folder}
        )
        Path(shutil.copy(built, target.with_suffix(".part"))).replace(target)


def _build_environment() -> dict[str, str]:
    """What activating a conda environment would have done: put its make and its compiler first."""
    tools = Path(sys.prefix) / "bin"
    environment = dict(os.environ, PATH=os.pathsep.join([str(tools), os.environ.get("PATH", os.defpath)]))
    if compilers := sorted([*tools.glob("*-conda-*-g++"), *tools.glob("*-apple-*-clang++")]):
        environment.setdefault("CXX", str(compilers[0]))
    if not shutil.which("make", path=environment["PATH"]):
        raise InputError(f"CmdStan needs `make` and a C++ compiler, and `make` was not found. {INSTALL}")
    return environment
