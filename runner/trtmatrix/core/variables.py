"""Which of the shell's variables a worker needs, and which hold secrets."""

import os
import re

_NEEDED = re.compile(
    r"PATH|HOME|USER|LOGNAME|TZ|LANG|LANGUAGE|LOCPATH|TMPDIR|TEMP|TMP|XDG_(CACHE|CONFIG|DATA)_HOME"
    r"|LC_(ALL|CTYPE|COLLATE|MESSAGES|NUMERIC|TIME)|LD_LIBRARY_PATH|LD_PRELOAD|GLIBC_TUNABLES|NIX_LD\w*"
    r"|(CUDA|NVIDIA)_VISIBLE_DEVICES|CONDA_PREFIX|PYENV_(ROOT|VERSION)|ASDF_(DIR|DATA_DIR|PYTHON_VERSION)"
)
# The settings of the runtimes, and of the libraries below them.
_RUNTIME = re.compile(
    r"(CUDA|CUDNN|CUBLAS(LT)?|CUFFT|CUSPARSE(LT)?|CUPTI|NCCL|NVIDIA|NVRTC|NV|__NV|PYCUDA|TRT|TENSORRT"
    r"|ORT|ONNX|MLAS|TF|XLA|KERAS|ONEDNN|DNNL|MKL|OPENBLAS|OMP|KMP|GOMP|NPY|MALLOC|PROTOCOL_BUFFERS)_\w+"
    r"|\w+_NUM_THREADS|__LUNOWUD|TF2_BEHAVIOR"
)
_SECRET_NAME = re.compile(
    r"TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|PRIVATE|LICEN[CS]E|WEBHOOK|COOKIE|^TF_(VAR|CLI|CLOUD|HTTP)_"
    r"|(KEYS?|PASS|_PWD|_PW|_PAT|AUTH|AUTHORIZATION|BEARER|JWT|DSN|CREDS)(_|\d|$)",
    re.IGNORECASE,
)
# An address, a login, a UUID, or a long run of letters and digits. No runtime's setting looks like these.
_SECRET_VALUE = re.compile(
    r"://|:\S*@|-[\da-f]{4}-[\da-f]{12}|(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{16,}", re.IGNORECASE
)
_SHORTEST_SECRET, _SHORTEST_IN_A_LISTING = 6, 8


def worker_variables() -> dict[str, str]:
    """What a process that loads a runtime inherits. Anything else must be given under `env:`."""
    return {
        name: value
        for name, value in os.environ.items()
        if _NEEDED.fullmatch(name) or (_RUNTIME.fullmatch(name) and not _may_be_secret(name, value))
    }


def exposed_in(text: str) -> dict[str, str]:
    """The shell's secrets that `text` holds. Where it names a variable too, any value is taken for one."""
    return {
        name: value
        for name, value in os.environ.items()
        if len(value) >= _SHORTEST_SECRET
        and (
            (name in text and len(value) >= _SHORTEST_IN_A_LISTING and not _NEEDED.fullmatch(name))
            or _SECRET_NAME.search(name)
        )
        and not _names_a_file(value)
    }


def _may_be_secret(name: str, value: str) -> bool:
    is_switch = re.fullmatch(r"\d{0,3}|true|false", value, re.IGNORECASE)
    if _SECRET_NAME.search(name):
        return not is_switch
    return bool(_SECRET_VALUE.search(value)) and not _names_a_file(value)


def _names_a_file(value: str) -> bool:
    """Alone, in a list or in a flag. It may be yet to be written, so its topmost folder is enough."""
    return "://" not in value and any(map(os.path.exists, re.findall(r"(?:^|[:=])(/[^/:\s]+)", value)))
