"""The promises that every output makes, checked on the arrays as they are stored."""

import numpy as np

from d4conv import keys
from d4conv.analysis.findings import Finding, at_rows
from d4conv.columns.base import Mask, mask_of, rows_differ
from d4conv.columns.scan import scan
from d4conv.outputs.stored import StoredOutput


def broken_invariants(stored: StoredOutput) -> list[Finding]:
    plan = stored.plan
    columns = stored.transitions(keys.DERIVED)
    columns = {
        key: c
        for key, c in columns.items()
        if key in keys.DERIVED or keys.role_of(key) in (keys.OBSERVATION, keys.NEXT_OBSERVATION)
    }
    source_rows, offsets = np.flatnonzero(plan.aside == 0), plan.episodes.offsets
    is_last = mask_of(offsets[1:] - 1, plan.transitions)
    broken: dict[str, list[Mask]] = {}
    for block in scan(columns):
        rows, last = source_rows[block.start : block.stop], is_last[block.start : block.stop]
        terminated, unknown = plan.terminated[rows], plan.unknown[rows]
        expected = {
            keys.TERMINATED: terminated,
            keys.TRUNCATED: last & ~terminated,
            keys.DONE: last | terminated,
            keys.KNOWN: ~unknown,
            keys.EPISODE: offsets.searchsorted(np.arange(block.start, block.stop), "right") - 1,
            keys.SOURCE_ROW: rows,
        }
        faults = {
            f"{key} does not follow from the episodes": block[key].reshape(-1) != values
            for key, values in expected.items()
            if key in columns
        }
        faults["an unknown successor is bootstrapped from"] = unknown & ~(terminated & last)
        for key in (key for key in columns if keys.is_under(key, keys.OBSERVATION)):
            coarser = min(columns[key].dtype, columns[f"next/{key}"].dtype, key=lambda dtype: dtype.itemsize)
            states, successors = (
                block.extended(key).astype(coarser, copy=False),
                block[f"next/{key}"].astype(coarser, copy=False),
            )
            faults[f"next/{key} is not the following {key} inside an episode"] = (
                rows_differ(successors, states[1:]) & ~last
            )
            faults[f"an unknown next/{key} is no copy of {key}"] = fillers = unknown.copy()
            fillers[unknown] = rows_differ(successors[unknown], states[:-1][unknown])
        for message, where in faults.items():
            broken.setdefault(message, []).append(where)
    return [
        finding
        for message, parts in broken.items()
        for finding in at_rows(
            "broken_invariant", "error", source_rows[np.concatenate(parts)], message, "Convert the source again."
        )
    ]
