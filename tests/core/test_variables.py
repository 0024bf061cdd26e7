import json

import pytest

from trtmatrix.core.redaction import without_values
from trtmatrix.core.variables import worker_variables

NEEDED = """
LC_ALL=C.UTF-8 TMPDIR=/tmp LD_LIBRARY_PATH=/opt/trt/lib LD_PRELOAD=libgomp.so.1 PYENV_VERSION=3.10
CUDA_VISIBLE_DEVICES=GPU-8932f937-d72c-4106-c12f-20bd9faed9f6 CUDA_CACHE_PATH=/tmp/0123456789abcdef0123
CUBLAS_WORKSPACE_CONFIG=:4096:8 NVIDIA_TF32_OVERRIDE=0 TF_GPU_ALLOCATOR=cuda_malloc_async TF_SKIP_PASS=1
XLA_FLAGS=--xla_gpu_cuda_data_dir=/usr/local/cuda ORT_TENSORRT_MAX_WORKSPACE_SIZE=21474836480
TRT_LIBPATH=/usr/lib ONEDNN_MAX_CPU_ISA=AVX512_CORE_VNNI OMP_NUM_THREADS=4 NUMEXPR_NUM_THREADS=2
"""
WITHHELD = """
HF_TOKEN=hf_x ANYTHING=1 PYTHONSTARTUP=/tmp/a VIRTUAL_ENV=/tmp https_proxy=http://proxy PIP_INDEX_URL=http://a
NVIDIA_API_KEY=word TF_TOKEN_app_terraform_io=word TF_VAR_database=word CUDA_LICENSE=word ORT_PASSWORD=word
TRT_UPLOAD=https://host/word NVIDIA_NGC=nvapi-Zk3p9QwT7bLm2Xc8Vd ORT_DB=me:word@host LC_SECRET=word
NV_TENANT=8932f937-d72c-4106-c12f-20bd9faed9f6 TRT_SIGNING=/k3p9QwT7bLm2Xc8VdZk3p9/QwT7bLm2Xc8Vd
"""


@pytest.mark.parametrize(("variables", "passed"), [(NEEDED, True), (WITHHELD, False)], ids=["needed", "not"])
def test_workers_get_what_runtimes_need_and_no_secret(monkeypatch, variables, passed):
    given = dict(pair.split("=", 1) for pair in variables.split())
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    assert dict(worker_variables().items() & given.items()) == (given if passed else {})


def test_the_shells_secrets_are_hidden_and_its_plain_words_are_not(monkeypatch):
    variables = {"HF_TOKEN": 'hunter"2', "PRODUCT": "TensorRT", "KEY_FILE": "/tmp/key", "USE_AUTH": "false"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert without_values('TensorRT: hunter"2 /tmp/key false', {}) == "TensorRT: $HF_TOKEN /tmp/key false"
    listed = json.loads(without_values(json.dumps(variables), {}))
    assert listed == variables | {"HF_TOKEN": "$HF_TOKEN", "PRODUCT": "$PRODUCT"}
