"""The least that converting a gzipped HDF5 file can cost: `python -m benchmarks.floor SOURCE OUT FORMAT`.

It inflates every chunk once on all cores, writes as many bytes as the format holds, and flushes them. It finds no
episodes, checks nothing, and has no command line to speak of.
"""

import os
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import deflate
import h5py
import numpy as np


def main(source, out, to):
    Path(out).mkdir()
    file, reader, jobs, written = h5py.File(source), os.open(source, os.O_RDONLY), [], []
    twice = to in ("tensordict", "d4rl")

    def plan(name, node):
        if not isinstance(node, h5py.Dataset) or not node.chunks or node.dtype.hasobject:
            return
        copies = {"observations": 1 + (twice and "next_observations" not in file), "next_observations": twice}
        paths = [Path(out, f"{name.replace('/', '.')}.{copy}") for copy in range(copies.get(name, 1))]
        targets = [os.open(path, os.O_WRONLY | os.O_CREAT) for path in paths]
        written.extend(targets)
        stripes = defaultdict(list)
        node.id.chunk_iter(lambda chunk: stripes[chunk.chunk_offset[0]].append(chunk))
        jobs.extend((node.shape, node.chunks, node.dtype, row, chunks, targets) for row, chunks in stripes.items())

    def copy(job):
        shape, chunk_shape, dtype, row, chunks, targets = job
        stripe = np.empty((min(chunk_shape[0], shape[0] - row), *shape[1:]), dtype)
        size = int(np.prod(chunk_shape)) * dtype.itemsize
        for chunk in chunks:
            values = np.ndarray(
                chunk_shape, dtype, deflate.zlib_decompress(os.pread(reader, chunk.size, chunk.byte_offset), size)
            )
            corner = (0, *chunk.chunk_offset[1:])
            part = stripe[tuple(slice(first, first + side) for first, side in zip(corner, chunk_shape, strict=True))]
            part[...] = values[tuple(map(slice, part.shape))]
        for target in targets:
            os.pwrite(target, stripe, row * stripe[0].nbytes)
            if hasattr(os, "posix_fadvise"):  # As d4conv does: it starts the flush, and frees pages for reuse.
                os.posix_fadvise(target, 0, row * stripe[0].nbytes, os.POSIX_FADV_DONTNEED)

    file.visititems(plan)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(copy, jobs))
        list(pool.map(os.fsync, written))


if __name__ == "__main__":
    main(*sys.argv[1:])
