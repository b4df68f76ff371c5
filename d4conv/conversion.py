"""Converting one source to one output."""

import errno
import json
import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec

from d4conv import checksums, keys
from d4conv.columns.text import require_string_style
from d4conv.errors import D4convError, about
from d4conv.locate import Source
from d4conv.outputs import publish
from d4conv.outputs.formats import output_class
from d4conv.outputs.manifest import FORMAT_VERSION, File, FormatName, Manifest
from d4conv.outputs.manifest import Source as SourceRecord
from d4conv.outputs.sidecar import SidecarWriter
from d4conv.outputs.stored import find_output
from d4conv.outputs.writer import Output, Request
from d4conv.pipeline import Reading
from d4conv.progress import Progress, silent
from d4conv.segment import account
from d4conv.segment.batches import batches
from d4conv.segment.segmented import Segmented
from d4conv.version import __version__


@dataclass(frozen=True)
class Summary:
    """What a conversion did. `rows` is `transitions` plus all that are `set_aside`."""

    source: str
    out: Path
    format: str
    recipe: str
    rows: int
    episodes: int
    transitions: int
    set_aside: dict[str, int]
    skipped: bool = field(repr=False)
    """The output was already there, made from the same source with the same options."""
    matched_by: str = field(repr=False)
    actions: list[str] = field(repr=False)
    notes: list[str] = field(repr=False)
    load: str = field(repr=False)
    """Python that opens the output."""


@dataclass(frozen=True)
class Job:
    """One conversion, as plain values that can be sent to another process."""

    source: Source
    out: Path
    to: FormatName = "tensordict"
    recipe: str | Path | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    padded: bool = False
    strings: Literal["codes", "native"] = "codes"
    overwrite: bool = False
    skip_unchanged: bool = False

    def validate(self) -> None:
        """Refuse what is wrong whatever the source holds."""
        output_class(self.to)
        require_string_style(self.strings)
        if self.to != "tensordict" and (self.padded or (self.strings == "native" and self.to == "memmap")):
            raise D4convError(f"{'--padded' if self.padded else '--strings native'} goes with --to tensordict only.")


def default_out(stem: str, to: str, parent: Path | None = None) -> Path:
    """In `parent`, the source's own `stem`. Without one, Minari's store, or a name here that says the format."""
    suffix = output_class(to).suffix
    if to == "minari":
        from d4conv.outputs.minari_ids import folder_name
        from d4conv.sources.minari import store

        return (parent or store()) / folder_name(stem)
    return Path(f"{stem}-{to}{suffix}") if parent is None else parent / f"{stem}{suffix}"


def run(job: Job, progress: Progress = silent) -> Summary:
    job.validate()
    reading = Reading(job.source, job.recipe, job.options, progress)
    with about(job.out):
        publish.require_reachable(job.out)
        how_to_load = output_class(job.to).how_to_load(job.out)  # For Minari, this checks the id.
    with about(job.source):
        path = reading.located.path
    with about(job.out):
        if path is not None:
            publish.require_apart(job.out, path)
        with publish.turn_at(job.out) as built, ThreadPoolExecutor(1) as pool:
            conversion = _Conversion(job, reading, built, progress, pool)
            manifest = conversion.unchanged() if job.skip_unchanged else None
            skipped = manifest is not None
            if manifest is None:
                publish.require_replaceable(job.out, job.overwrite)
                with about(job.source):
                    if reading.stored:
                        reading.stored.require_whole(thoroughly=True)
                    manifest = reading.run(conversion.write)
                publish.put_in_place(built, job.out, job.overwrite)
    return Summary(
        str(job.source),
        job.out,
        job.to,
        manifest.lineage.recipe,
        manifest.rows,
        manifest.episodes,
        manifest.transitions,
        manifest.set_aside,
        skipped,
        manifest.lineage.matched_by,
        manifest.actions,
        reading.located.notes + manifest.notes,
        how_to_load,
    )


class _Conversion:
    def __init__(self, job: Job, reading: Reading, built: Path, progress: Progress, pool: ThreadPoolExecutor) -> None:
        self._job, self._reading, self._built, self._progress, self._pool = job, reading, built, progress, pool
        self._checksum: Any = None

    def _source_checksum(self) -> Any:
        """A future, since it can be computed beside the conversion."""
        if self._checksum is None:
            path = self._reading.located.path
            self._checksum = self._pool.submit(lambda: path and checksums.of_path(path))
        return self._checksum

    def _request(self) -> str:
        job, reading = self._job, self._reading
        source = reading.located.name, self._source_checksum().result()
        parts = [__version__, source, job.to, job.padded, job.strings, reading.recipe, reading.choices]
        return checksums.of_bytes(json.dumps(msgspec.to_builtins(parts)).encode())

    def unchanged(self) -> Manifest | None:
        try:
            stored = find_output(self._job.out)
        except D4convError:
            return None
        fresh = stored and stored.manifest.request == self._request() and not any(stored.faults(thoroughly=True))
        return stored.manifest if stored and fresh else None

    def write(self, data: Segmented) -> Manifest:
        job = self._job
        data.require_answers()
        output = output_class(job.to)(data, Request(job.out, job.padded, job.strings, self._progress))
        publish.remove(self._built)
        with about(job.out):
            publish.require_space(self._built.parent, _size(output))
        self._source_checksum()
        try:
            output.begin(self._built)
            beside = SidecarWriter(data, output.sink)
            for batch in batches(data, scale=output.block_scale):
                output.add(batch)
                beside.add(batch)
                self._progress("Converting", batch.block.stop, data.plan.rows)
            return self._finish(output, beside)
        except BaseException as error:
            output.abandon()
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                advice = "Free some space there and in TMPDIR, or choose another -o."
                raise D4convError(f"{job.out} could not be written: {error.strerror}. {advice}") from error
            raise

    def _finish(self, output: Output, beside: SidecarWriter) -> Manifest:
        data, frame, plan = output.data, output.data.frame, output.data.plan
        renamed = _renamed(output)
        notes = account.caveats(data) + output.end()
        if self._job.out.suffix.lower() in (".hdf5", ".h5") and not output.suffix:
            notes.append(f"Despite its name, this is a {self._job.to} folder. --to d4rl writes one HDF5 file.")
        if renamed:
            notes.append(f"Renamed: {account.listed([f'{old} to {new}' for old, new in renamed.items()], 5)}.")
        notes += [
            f"--drop {pattern} names no column."
            for pattern in data.choices.drop
            if not keys.named((pattern,), *frame.columns, *frame.origins.values(), *frame.metadata)
        ]
        dropped = [frame.origins.get(key, key) for key in frame.columns if key not in data.kept]
        dropped += sorted(frame.metadata.keys() - data.metadata.keys())
        sidecar, metadata = beside.plan(), beside.metadata()

        def describe(files: dict[str, File]) -> Manifest:
            return Manifest(
                format_version=FORMAT_VERSION,
                format=self._job.to,
                written_by=f"d4conv {__version__}",
                source=SourceRecord(self._reading.located.name, self._source_checksum().result()),
                lineage=data.lineage,
                choices=self._reading.choices.made(),
                earlier_choices=data.earlier_choices,
                request=self._request(),
                rows=plan.rows,
                transitions=plan.transitions,
                episodes=len(plan.episodes.first),
                set_aside=plan.set_aside(),
                actions=[deed.sentence for deed in account.deeds(plan)],
                notes=notes,
                padded=self._job.padded,
                columns=output.columns,
                renamed=renamed,
                dropped=dropped,
                recipe=data.recipe,
                sidecar=sidecar,
                environment=json.dumps(frame.environment),
                metadata=metadata,
                vocabularies={key: column.vocabulary.words for key, column in data.kept.items() if column.vocabulary},
                files=files,
            )

        return output.sink.finish(describe)


def _renamed(output: Output) -> dict[str, str]:
    """The source's names that changed for any reason but a role or the format's own word for infos."""

    def plain(name: str) -> list[str]:
        return [part for part in name.lower().split("/") if part not in ("info", "infos", "next")]

    renamed = {}
    for key, stored in output.columns.items():
        if stored.source is not None and key not in keys.ROLES:
            skip = keys.role_of(key) is not None
            if plain(stored.path)[skip:] not in (plain(stored.source), plain(stored.source)[skip:]):
                renamed[stored.source] = stored.path
    return renamed


def _size(output: Output) -> int:
    data = output.data
    row_bytes = {key: column.width * data.dtype(key).itemsize for key, column in data.kept.items()}
    stored = sum(row_bytes[key] for key in {stored.path: key for key, stored in output.columns.items()}.values())
    metadata = sum(math.prod(column.shape) * column.dtype.itemsize for column in data.metadata.values())
    aside = (data.plan.rows - data.plan.transitions) * sum(row_bytes.values())
    return output.stored_rows * (stored + 24) + aside + metadata
