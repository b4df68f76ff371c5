"""Column names that every output can store, and that cannot leave its folder."""

import re
from collections.abc import Iterable

_UNSAFE = re.compile(r"[^\w.\-]|^\.|\.$|\.(?=(memmap|npy|json)$)", re.IGNORECASE)
_LOST_BY_TENSORDICT = {"shape", "device", "_type", "_class", "_names", "_format_version"}
_LONGEST_BYTES = 120


def portable(paths: Iterable[str], taken: Iterable[str] = (), shared: Iterable[str] = ()) -> dict[str, str]:
    """A safe and distinct name for each of `paths`, which is the same name wherever that is possible.

    Odd characters become `_`. A name in `taken`, or one that differs from another only in case, gets `source_`
    before it. The groups in `shared` are in use too, but open to more members.
    """
    groups = {group: group for group in shared}
    used = {name.casefold() for name in (*taken, *groups)}

    def claim(parent: str, part: str) -> str:
        base = _UNSAFE.sub("_", part).encode()[:_LONGEST_BYTES].decode(errors="ignore") or "_"
        part, attempt = base, 0
        while part in _LOST_BY_TENSORDICT or f"{parent}{part}".casefold() in used:
            attempt += 1
            part = f"source_{base}" if attempt == 1 else f"source_{base}_{attempt}"
        used.add(f"{parent}{part}".casefold())
        return f"{parent}{part}"

    def name_of(path: str) -> str:
        above, slash, part = path.rpartition("/")
        if slash and above not in groups:
            groups[above] = name_of(above)
        return claim(f"{groups[above]}/" if slash else "", part)

    paths = list(paths)
    clean_first = sorted(paths, key=lambda path: any(map(_UNSAFE.search, path.split("/"))))
    names = {path: name_of(path) for path in clean_first}
    return {path: names[path] for path in paths}
