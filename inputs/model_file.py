"""Model files: TOML with the keys of `Model`, whose paths are relative to the file."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..common.errors import InputError
from .settings import TABLE_KEYS, check_keys
from .tables import ENCODING

FORMAT_VERSION = 1


def read_toml(path: Path) -> dict[str, Any]:
    """The keys of a file of settings, less its optional `format_version`."""
    try:
        keys = tomllib.loads(path.read_text(encoding=ENCODING))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        remedy = 'Put text and keys such as "sd[animal]" in quotes, and / in paths.'
        if path.suffix.lower() != ".toml":
            remedy = 'This should be a file of settings, which names the tables in lines such as data = "records.csv".'
        raise InputError(f"{path} is not valid TOML: {error}. {remedy}") from error
    if (version := keys.pop("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(f"{path} has format_version {version!r}; this animalbayes reads {FORMAT_VERSION}. Upgrade it.")
    return keys


def read_model_file(path: Path) -> dict[str, Any]:
    keys = read_toml(path)
    check_keys(keys)
    for key in ("formula", "data"):
        if key not in keys:
            raise InputError(f"{path} has no `{key}`. It belongs above any [table] in the file.")
    return keys | locate_tables(path, keys)


def locate_tables(path: Path, keys: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that name tables, with their paths taken relative to the file at `path`."""

    def resolve(key: str, value: Any) -> Any:
        if key in ("matrices", "matrix") and isinstance(value, dict):
            return {name: resolve("matrix", source) for name, source in value.items()}
        if not isinstance(value, str):
            raise InputError(f"{path}: `{key}` must be a path in quotes, not {value!r}.")
        return path.parent / Path(value).expanduser()

    return {key: resolve(key, keys[key]) for key in TABLE_KEYS if key in keys}
