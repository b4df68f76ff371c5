"""D4RL's files by id: from D4RL's own cache folder, else from the network."""

import os
import time
from pathlib import Path
from typing import Any

from d4conv.catalog import Entry
from d4conv.errors import D4convError
from d4conv.progress import Progress, silent
from d4conv.sources.formats import is_hdf5

OFFICIAL = "http://rail.eecs.berkeley.edu/datasets/offline_rl"
MIRROR = "https://huggingface.co/datasets/imone/D4RL/resolve/main"
ATTEMPTS = 3
PAUSE_SECONDS = 1.0
TIMEOUT_SECONDS = 30.0


def cache_folder() -> Path:
    return Path(os.environ.get("D4RL_DATASET_DIR") or "~/.d4rl/datasets").expanduser()


def cached(entry: Entry) -> Path | None:
    path = cache_folder() / entry.file_name
    return path if path.is_file() else None


def urls(entry: Entry) -> list[str]:
    """Whoever sets a host of their own is not sent on to the public mirror, unless they name a mirror too."""
    base = os.environ.get("D4CONV_BASE_URL", "").strip()
    mirror = os.environ.get("D4CONV_MIRROR_URL", "" if base else MIRROR).strip()
    first = (base or OFFICIAL).rstrip("/") + entry.url.removeprefix(OFFICIAL)
    return [first, f"{mirror.rstrip('/')}/{entry.file_name}"] if mirror else [first]


def fetch(entry: Entry, progress: Progress = silent) -> tuple[Path, list[str]]:
    """The file, and what a user should know about it."""
    if path := cached(entry):
        if entry.bytes not in (None, path.stat().st_size):
            return path, [f"The cached {path.name} is not the size of the catalog's file; see `d4conv check`."]
        return path, []
    failures = []
    for url in urls(entry):
        if failure := _try(url, entry, progress):
            failures.append(f"{url}: {failure}")
        else:
            unverified = [f"No checksum is known for {entry.id}, so the download could not be verified."]
            return cache_folder() / entry.file_name, unverified * (entry.sha256 is None)
    raise D4convError(
        f"the download failed, and nothing was kept ({'; '.join(failures)}). If you have {entry.file_name} from "
        f"elsewhere, give its path in place of the id, or put it in {cache_folder()}."
    )


class _Bar:
    """The part of tqdm's interface that pooch uses."""

    def __init__(self, task: str, progress: Progress) -> None:
        self._task, self._progress, self._done, self.total = task, progress, 0, 0

    def update(self, count: int) -> None:
        self._done += count
        self._progress(self._task, min(self._done, self.total or self._done), self.total)

    def reset(self) -> None:
        self._done = 0

    def close(self) -> None:
        """The caller owns the display."""


def _try(url: str, entry: Entry, progress: Progress) -> str | None:
    """Download into the cache, or say what went wrong. pooch moves the file into place only once it has passed."""
    import pooch
    import requests

    from d4conv.sources.hdf5_file import Hdf5File

    def download(url: str, partial: str, owner: Any) -> None:
        bar = _Bar(f"Downloading {entry.id}", progress)
        pooch.HTTPDownloader(progressbar=bar, chunk_size=1 << 20, timeout=TIMEOUT_SECONDS)(url, partial, owner)
        if not is_hdf5(Path(partial)):
            raise D4convError("the answer is a web page or something else, not HDF5")
        Hdf5File(Path(partial)).root.close()  # HDF5 records its own length, so this finds a cut that HTTP hid.

    pooch.get_logger().setLevel("WARNING")
    cache_folder().mkdir(parents=True, exist_ok=True)
    failure = None
    for attempt in range(ATTEMPTS):
        time.sleep(attempt * PAUSE_SECONDS)
        try:
            pooch.retrieve(
                url, entry.sha256 and f"sha256:{entry.sha256}", entry.file_name, cache_folder(), downloader=download
            )
        except requests.HTTPError as error:
            failure = f"HTTP {error.response.status_code}"
            if error.response.status_code < 500 and error.response.status_code != 429:
                break
        except requests.Timeout:
            failure = f"no answer within {TIMEOUT_SECONDS:g} s"
        except (requests.exceptions.InvalidSchema, requests.exceptions.MissingSchema, requests.exceptions.InvalidURL):
            return "this is no HTTP address; check D4CONV_BASE_URL and D4CONV_MIRROR_URL"
        except requests.RequestException:
            failure = "the connection failed or was cut"
        except D4convError as error:
            failure = "the file arrived cut short" if error.__cause__ else str(error)
        except ValueError:
            return "the file's SHA-256 checksum is not the catalog's"
        else:
            return None
    return failure
