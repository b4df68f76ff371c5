"""Findings about a source or an output. What the recipe mends is a note; what stays wrong is an error."""

import hashlib

import msgspec
import numpy as np

from d4conv import keys
from d4conv.analysis.advice import probable_resets
from d4conv.analysis.findings import Finding, at_rows
from d4conv.analysis.invariants import broken_invariants
from d4conv.analysis.values import ValueChecks
from d4conv.columns.base import shifted
from d4conv.columns.views import Patched
from d4conv.locate import Located
from d4conv.pipeline import Reading
from d4conv.segment import account
from d4conv.segment.plan import End
from d4conv.segment.segmented import Segmented

_ORDER = ("error", "warning", "advice", "note")


class Report(msgspec.Struct, frozen=True):
    recipe: str
    errors: int
    findings: list[Finding]


def check(reading: Reading) -> Report:
    if stored := reading.stored:
        remedy = "Copy the output again, or convert its source again."
        found = [Finding(code, "error", 1, [], fault, remedy) for code, fault in stored.faults(thoroughly=True)]
        found = found or broken_invariants(stored)
        if found:
            return _report(stored.manifest.lineage.recipe, found)

    def findings(data: Segmented) -> Report:
        found = [*ValueChecks(data).run(), *_from_plan(data), *_lengths(data), *_advice(data)]
        return _report(data.lineage.recipe, found + ([] if stored else _catalog_checksum(reading.located)))

    return reading.run(findings)


def _report(recipe: str, findings: list[Finding]) -> Report:
    findings = sorted(findings, key=lambda finding: _ORDER.index(finding.severity))
    return Report(recipe, sum(finding.severity == "error" for finding in findings), findings)


def _from_plan(data: Segmented) -> list[Finding]:
    found = [
        Finding(
            question.code,
            "error",
            question.count,
            question.rows,
            question.message,
            "Answer with the option that applies.",
        )
        for question in data.plan.questions
    ]
    for deed in account.deeds(data.plan):
        found += at_rows(
            deed.code, "note", deed.rows, deed.sentence, f"None needed; see `inspect --row {deed.rows[0]}`."
        )
    if lost := account.lost_starts(data):
        found += at_rows(lost.code, "warning", lost.rows, lost.sentence, "Leave them out of any statistics of returns.")
    if keys.REWARD not in data.frame.columns:
        found.append(
            Finding(
                "missing_rewards",
                "note",
                data.plan.rows,
                [],
                "the source has no rewards",
                "Relabel them for your task.",
            )
        )
    return found


def _lengths(data: Segmented) -> list[Finding]:
    plan, entry, episodes = data.plan, data.lineage.entry, data.plan.episodes
    found = []
    if entry:
        over, expected = episodes.first[episodes.length > entry.max_episode_steps], data.lineage.facts.outlasts_limit
        message = f"{account.counted(len(over), 'episode{s}')} over the limit of {entry.max_episode_steps:,} steps"
        remedy = (
            "That is how this family was recorded; --set split=N cuts them."
            if expected
            else "Look for a missed reset there."
        )
        found += at_rows("episode_over_limit", "note" if expected else "warning", over, message, remedy)
    fell = episodes.end == End.TERMINATED
    lengths = np.unique(episodes.length[fell])
    if fell.sum() >= 2 and len(lengths) == 1 and lengths[0] == episodes.length.max() and not plan.questions:
        answered = any("time_limit" in choices for choices in (data.choices.made(), *data.earlier_choices))
        message = f"all {fell.sum():,} terminations come after exactly {lengths[0]:,} steps, like a time limit"
        remedy = f"If it is one, say --set time_limit={lengths[0]}."
        found += at_rows(
            "terminals_at_one_length", "note" if answered else "warning", episodes.last[fell], message, remedy
        )
    return found


def _advice(data: Segmented) -> list[Finding]:
    frame, plan = data.frame, data.plan
    if frame.has_successors:
        return []
    columns = frame.columns | {key: Patched(frame.columns[key], *patch[:2]) for key, patch in plan.patches.items()}
    # Evidence that was tested on a step outranks a guess about it.
    rows = probable_resets(
        columns, (plan.end != 0) | (plan.aside != 0) | (plan.cause != 0) | shifted(plan.aside > 1, -1)
    )
    message = f"the observation jumps after {account.counted(len(rows), 'row{s}')} with no flag, as at a reset"
    return at_rows(
        "probable_reset",
        "advice",
        rows,
        message,
        "Look with `inspect --row N`; if they are resets, flag them or add a rule to a recipe.",
    )


def _catalog_checksum(located: Located) -> list[Finding]:
    entry = located.entry
    if entry is None or entry.sha256 is None or located.path is None or not located.path.is_file():
        return []
    with located.path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if digest == entry.sha256:
        return []
    what = (
        "the 2021 release, which was later replaced"
        if digest == entry.sha256_2021
        else "another file, or a changed one"
    )
    message = f"its SHA-256 is not that of the catalog's {entry.id}: it is {what}"
    return [
        Finding(
            "catalog_checksum",
            "warning",
            1,
            [],
            message,
            "To compare with published numbers, download it again by its id.",
        )
    ]
