"""Loading recipes: the built-in ones by name, and a user's own by path."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from d4conv import limits
from d4conv.catalog import RECIPE_FOLDER
from d4conv.errors import D4convError, about, suggest
from d4conv.recipe import typed
from d4conv.recipe.schema import Recipe

GENERIC = "generic"
_OWN = ("name", "ids", "match")
"""What a recipe does not inherit."""


@cache
def paths() -> dict[str, Path]:
    return {path.stem: path for path in sorted(RECIPE_FOLDER.glob("*.toml"), key=lambda path: path.stem)}


def path_of(name: str | Path) -> Path:
    """A built-in recipe's file, or the user's own."""
    word = str(name).strip().lower()
    if word in paths():
        return paths()[word]
    if not Path(name).expanduser().is_file():
        raise D4convError(f"{name} is no recipe and no file.{suggest(word, paths())} See `d4conv recipes list`.")
    return Path(name).expanduser()


def load(name: str | Path) -> Recipe:
    path = path_of(name)
    with about(path):
        return typed.convert(resolved(path), Recipe)


def resolved(path: Path, depth: int = 0) -> dict[str, Any]:
    """The file's tables laid over those of the recipe that it extends, by default the generic one."""
    if path in paths().values():
        return _builtin(path)
    return _resolve(path, depth)


@cache
def _builtin(path: Path) -> dict[str, Any]:
    return _resolve(path, 0)


def _resolve(path: Path, depth: int) -> dict[str, Any]:
    limits.require(depth, limits.NESTING, "or more recipes that extend each other")
    limits.require(path.stat().st_size, limits.STRING_CHARACTERS, "bytes of recipe")
    try:
        own = {"name": path.stem} | tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise D4convError("a recipe must be UTF-8 text, and this file is not. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise D4convError(f"this is not valid TOML: {error}. `d4conv recipes show generic` has an example.") from error
    if path == paths()[GENERIC]:
        return own
    parent = str(own.pop("extends", GENERIC)).strip()
    base = resolved(path_of(parent if parent.lower() in paths() else path.parent / parent), depth + 1)
    merged = {key: value for key, value in base.items() if key not in _OWN}
    if path not in paths().values():
        merged["confirmed"] = ""
    for key, value in own.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if both_tables else value
    return merged


@cache
def builtin() -> list[Recipe]:
    return [msgspec.convert(resolved(path), Recipe) for path in paths().values()]
