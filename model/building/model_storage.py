"""A model in one file, with no pickle and no need of the original files."""

import pkgutil
import sys
from dataclasses import is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from ...common.arrays import Floats
from ...common.errors import InputError
from ...common.runtime.packing import Packer, opened, read_header, unpack
from ...structures.pedigree import Pedigree
from . import migrations
from .sources import Sources

FORMAT_VERSION = 3
"""Of a saved model and of a saved fit."""
FILE = "model.npz"
PACKAGES = ("...inputs", "...structures", "..parameters")
"""Beside `Sources`, a file may hold their dataclasses and no others."""
DAMAGE = (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile)
"""What reading a file that was cut short or edited can raise."""


def save_model(folder: Path, content: dict[str, Any]) -> None:
    packer = Packer({Pedigree: ("inbreeding", "mendelian")})
    packer.save(folder / FILE, {"format_version": FORMAT_VERSION, "content": packer.pack(content)})


def load_model(folder: Path) -> dict[str, Any]:
    """What `save_model` was given. From an earlier format, it has no `resolved`."""
    try:
        with opened(folder / FILE) as arrays:
            header = read_header(arrays)
            check_format(folder, header["format_version"])
            packed = header["content"] if header["format_version"] == FORMAT_VERSION else migrations.model(header)
            return unpack(packed, arrays, _Builders(Sources=Sources, Pedigree=_pedigree))
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(f"{folder} does not hold a saved model that can be read: {error}.") from error


def check_format(folder: Path, found: Any) -> None:
    if found not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{folder} is in format {found}, and this version of animalbayes reads up to format {FORMAT_VERSION}. "
            "Load it with the version that saved it, which a fit's run.json names."
        )


class _Builders(dict[str, Any]):
    """Finds a dataclass by its name alone, so that it may move. Modules that are imported already are tried first."""

    def __missing__(self, name: str) -> Any:
        packages = (import_module(package, __package__) for package in PACKAGES)
        modules = [entry.name for own in packages for entry in pkgutil.iter_modules(own.__path__, f"{own.__name__}.")]
        for module in sorted(modules, key=lambda module: module not in sys.modules):
            kind = getattr(import_module(module), name, None)
            if is_dataclass(kind) and kind.__module__ == module:
                return self.setdefault(name, kind)
        raise KeyError(name)


def _pedigree(inbreeding: Floats, mendelian: Floats, **fields: Any) -> Pedigree:
    return Pedigree(**fields).knowing(inbreeding, mendelian)
