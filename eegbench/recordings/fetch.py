"""Download the real data, from pinned commits and against checksums."""

import os
import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path

import pooch
import requests
from rich.console import Console
from rich.progress import track

from eegbench.core.checksums import checksum
from eegbench.core.errors import InputError
from eegbench.core.folders import data_folder

_GITHUB = "https://raw.githubusercontent.com"
# Where each top folder of the data comes from.
ORIGINS = {
    "eeglab": f"{_GITHUB}/sccn/eeglab/94b8557aa27484c4e2cb4775315802d420b93f32/sample_data",
    "testica": f"{_GITHUB}/sccn/testica/7eb496b1a1672bdeb2713d2f69260a17fda77594",
    "deepsif": f"{_GITHUB}/bfinl/DeepSIF/c40fc8425cf301627f048f16ddd178b11d728cec",
}
_TIMEOUT_S = (5, 20)  # To connect, and between two packets.
_AT_ONCE = 4
_RETRIES = 7
_AGAIN = (
    "run `eegbench fetch` again, which keeps what it has; or point EEGBENCH_DATA at a copy of the "
    "data."
)


def known_checksums() -> dict[str, str]:
    """The SHA-256 of each file, by its path in the data folder."""
    lines = files(__package__).joinpath("checksums.txt").read_text(encoding="utf-8").splitlines()
    return {name: sha256 for sha256, name in map(str.split, lines)}


def fetch(origins: Mapping[str, str] = ORIGINS) -> Path:
    """Complete the data folder and return it. A complete folder is only read."""
    folder, checksums = data_folder(), known_checksums()
    try:
        wanted = [name for name in checksums if _held_checksum(folder / name) != checksums[name]]
        for parent in {(folder / name).parent for name in wanted}:
            parent.mkdir(parents=True, exist_ok=True)
            if not os.access(parent, os.W_OK):
                raise PermissionError(0, "Permission denied")
    except OSError as error:
        raise InputError(
            f"{folder} does not hold all the data, and cannot be written ({error.strerror}). "
            "Point EEGBENCH_DATA at a complete or a writable folder."
        ) from None
    if not wanted:
        return folder
    pooch.get_logger().setLevel("WARNING")

    def download(name: str, retries: int = _RETRIES) -> None:
        top, _, rest = name.partition("/")
        _download(f"{origins[top]}/{rest}", folder / name, checksums[name], retries)

    download(wanted[0], retries=0)  # Being offline then costs one attempt.
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        done = pool.map(download, wanted[1:])
        list(track(done, "Fetching", len(wanted) - 1, console=Console(stderr=True)))
    return folder


def _held_checksum(path: Path) -> str | None:
    return checksum(path) if path.is_file() else None


def _download(url: str, path: Path, sha256: str, retries: int) -> None:
    source = pooch.Pooch(path.parent, "", {path.name: sha256}, {path.name: url}, retries)
    try:
        # A file that differs may be the user's own work, saved over the original.
        if held := _held_checksum(path):
            shutil.copy2(path, path.with_name(f"{path.name}.changed-{held[:8]}"))
        source.fetch(path.name, downloader=_transfer)
    except (OSError, ValueError) as error:
        cause, fix = _explained(error)
        raise InputError(f"{url} could not be downloaded ({cause}). {fix}; then {_AGAIN}") from None


def _transfer(url: str, temporary: str, source: pooch.Pooch) -> None:
    """Only its owner may read pooch's temporary file. A new one can be shared with a lab."""
    Path(temporary).unlink()
    pooch.HTTPDownloader(timeout=_TIMEOUT_S, chunk_size=1 << 16)(url, temporary, source)


def _explained(error: Exception) -> tuple[str, str]:
    """The cause of a failed download, and what to do about it."""
    match error:
        case requests.exceptions.SSLError():
            return "its certificate cannot be verified", "Name your network's in REQUESTS_CA_BUNDLE"
        case requests.exceptions.ProxyError() | requests.exceptions.InvalidURL():
            return "the proxy refused or did not answer", "Check HTTPS_PROXY"
        case requests.HTTPError(response=requests.Response() as response):
            return f"HTTP status {response.status_code}", "Wait some minutes"
        case requests.RequestException():
            return "no connection, or it broke off", "Check the network"
        case OSError():
            return str(error), "Check that, and the room on the disk"
    return "it does not match its checksum", "If a proxy or a login page answered, fix that"
