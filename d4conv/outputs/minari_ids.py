"""The ids that Minari knows its datasets by."""

import re
from pathlib import Path

from d4conv.errors import D4convError
from d4conv.sources.minari import store


def dataset_id(out: Path) -> str:
    """The id that the folder's place gives it. A bad one would crash `minari list` for the whole store."""
    inside = out.resolve().is_relative_to(store().resolve())
    name = out.resolve().relative_to(store().resolve()).as_posix() if inside else out.resolve().name
    *namespaces, last = name.split("/")
    bad_namespace = any(not re.fullmatch(r"[-\w]{2,}", part) or part == "data" for part in namespaces)
    if bad_namespace or not re.fullmatch(r"[-\w]+-v(0|[1-9][0-9]*)", last):
        raise D4convError(
            f"{name} is no Minari id. Name the folder like {folder_name(last)}: letters, digits, - and _, then a "
            "version. A namespace has two characters or more, and is not called data."
        )
    if inside and any((store() / above / "data").exists() for above in list(Path(name).parents)[:-1]):
        raise D4convError(f"{name} lies inside another Minari dataset. Choose another folder.")
    return name


def folder_name(name: str) -> str:
    name = re.sub(r"[^-\w]", "_", name) or "dataset"
    return name if re.fullmatch(r".+-v(0|[1-9][0-9]*)", name) else f"{name}-v0"
