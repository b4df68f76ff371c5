"""Seeded ways to spoil a valid file, for `benchmarks.mutations`."""

import json
import re

import h5py
import numpy as np

from d4conv import checksums

ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    7,
    2**70,
    0.5,
    1e308,
    "",
    "x",
    "../x",
    "float64",
    [],
    [0],
    [-3, 2],
    [[]],
    {},
    {"a": 1},
]
ODD_TOML = [
    "0",
    "-1",
    "1e999",
    "nan",
    "9" * 30,
    '""',
    '"x"',
    '"action"',
    '"observation[9:1]"',
    "[]",
    "[1]",
    "{}",
    "true",
]


def in_bytes(path, rng):
    """Mostly near zeros or text, which is structure: a changed float is only another valid file."""
    data = bytearray(path.read_bytes()) or bytearray(1)
    landmarks = [found.start() for found in re.finditer(rb"[^\0]\0{3}|[a-z_]{5}", data)] or [0]
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.choice(landmarks) + rng.randint(-4, 8) if rng.random() < 0.8 else rng.randrange(len(data))
        at, size = min(max(at, 0), len(data) - 1), rng.choice([1, 1, 1, 4, 64])
        data[at : at + size] = rng.choice([rng.randbytes(size), bytes(size), b"\xff" * size])
    path.write_bytes(data[: rng.randrange(len(data))] if rng.random() < 0.1 else data)


def in_json(path, rng):
    """A manifest gets a fresh checksum half of the time, as if another program had written it."""
    node = whole = json.loads(path.read_text())
    while True:
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key] and rng.random() < 0.85):
            break
        node = node[key]
    if rng.random() < 0.25:
        del node[key]
    else:
        node[key] = rng.choice(ODD_VALUES)
    if "checksum" in whole and rng.random() < 0.5:
        del whole["checksum"]
        whole["checksum"] = checksums.of_bytes(json.dumps(whole).encode())
    path.write_text(json.dumps(whole))


def in_toml(path, rng):
    text = path.read_text()
    found = rng.choice(list(re.finditer(r'(\w+) = ("[^"\n]*"|\[[^\n=]*?\]|[\w.\-]+)', text)))
    line = rng.choice([f"{found[1]} = {rng.choice(ODD_TOML)}"] * 3 + ["", f"{found[1][1:]} = {found[2]}"])
    path.write_text(text[: found.start()] + line + text[found.end() :])


def in_columns(path, rng):
    """Well-formed HDF5 with one dataset of an unexpected shape, dtype or value."""
    with h5py.File(path, "a") as file, np.errstate(all="ignore"):
        names = []
        file.visititems(lambda name, node: names.append(name) if getattr(node, "shape", None) else None)
        name = rng.choice(names)
        values = file[name][()]
        del file[name]
        if values.dtype.kind in "biuf" and rng.random() < 0.9:
            changes = [
                lambda: values[: rng.choice([0, 1, -1])],
                lambda: values[..., None],
                lambda: values.T,
                lambda: values.ravel(),
                lambda: values.flat[0],
                lambda: np.empty((len(values), 0)),
                lambda: values.astype(rng.choice(["?", "u1", "i8", "f2", ">f8", "c8", "S4", "longdouble"])),
                lambda: np.full_like(values, rng.choice([0, 1, np.nan, np.inf, 1e38]), np.float32),
                lambda: np.where(np.arange(values.size).reshape(values.shape) % 97 == 5, np.nan, values),
                lambda: np.rec.fromarrays([values, values], names="a,b"),
            ]
            file[name] = rng.choice(changes)()


def spoil(path, rng):
    """Change the file at `path`, or one file of that folder."""
    if path.is_dir():
        files = sorted(member for member in path.rglob("*") if member.is_file())
        described = [member for member in files if member.suffix in (".json", ".hdf5")]
        path = rng.choice(described if rng.random() < 0.75 else files)
        if rng.random() < 0.05:
            return path.unlink()
    path.chmod(0o644)
    knowing = {".json": in_json, ".toml": in_toml}.get(path.suffix, in_columns if h5py.is_hdf5(path) else in_bytes)
    return rng.choice([knowing, knowing, in_bytes] if path.suffix in (".json", ".toml") else [knowing, in_bytes])(
        path, rng
    )
