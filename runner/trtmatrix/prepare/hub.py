"""Models named hf://org/repo/file.onnx, with an optional @revision after the repository or the file."""

import posixpath
import re
from pathlib import Path

from trtmatrix.core.errors import InputError, UnavailableError
from trtmatrix.core.log import Progress
from trtmatrix.graph.staged import Graph
from trtmatrix.graph.staging import stage_graph
from trtmatrix.store.cache import Cache

PREFIX = "hf://"
_LONGEST_WAIT_S = 24 * 3600  # The client's connect overflows on a timeout of more than 24 days.
_ADDRESS = re.compile(
    r"hf://(?P<repo>[^/@]+/[^/@]+)(?:@(?P<early>refs/pr/\d+|[^/]+))?/(?P<file>[^@]+)(?:@(?P<late>.+))?"
)


def stage_from_hub(address: str, cache: Cache, progress: Progress) -> Graph:
    parts = _ADDRESS.fullmatch(address)
    if parts is None:
        raise InputError(f"{address} is not of the form hf://org/repo/file.onnx[@revision].")

    def fetch(file: str) -> Path:
        progress(f"fetching {parts['repo']}/{file}")
        return download(parts["repo"], file, parts["early"] or parts["late"])

    def fetch_data(location: str) -> Path:
        return fetch(posixpath.normpath(posixpath.join(posixpath.dirname(parts["file"]), location)))

    return stage_graph(fetch(parts["file"]), cache, fetch_data)


def download(repo: str, file: str, revision: str | None = None) -> Path:
    """The client falls back to its own cache when the hub cannot be reached."""
    from huggingface_hub import constants, errors, hf_hub_download

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT_S)
    try:
        return Path(hf_hub_download(repo, file, revision=revision))
    except errors.GatedRepoError as error:
        raise UnavailableError(f"{repo} is gated. Accept its terms on the hub and set HF_TOKEN.") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise InputError(f"the hub has no repository {repo}. If it is private, set HF_TOKEN.") from error
    except errors.RevisionNotFoundError as error:
        raise InputError(f"{repo} has no revision '{revision}'.") from error
    except errors.RemoteEntryNotFoundError as error:
        raise InputError(f"{repo} has no file {file}.") from error
    except Exception as error:  # Its transports share no base class.
        raise UnavailableError(f"{repo}/{file} is not cached and could not be fetched: {error}") from error
