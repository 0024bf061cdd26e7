"""`run` leaves out what `plan` says that it will."""

import re

from tests.matrix.harness import HOST, run, small_network, start
from tests.matrix.test_runs import without_gpu


@without_gpu
def test_plan_and_run_agree_on_cells_and_baselines(tmp_path, cache):
    cpu = HOST | {"baseline": "trt"}
    environments = {"trt": {"tensorrt": "10", "optional": True}, "first": cpu, "second": cpu}
    precisions = ["fp32", "tf32", "bf16", "fp8"]
    outcome = run(tmp_path, cache, small_network(tmp_path), environments, precisions=precisions)
    planned = start(tmp_path, cache, "plan").communicate()[0]

    cells = outcome.results["cells"]
    foretold = re.findall(r"^  m/\S+ +(\w+)", planned, re.M)
    statuses = [cell["status"].replace("ok", "runs") for cell in cells]
    assert ["skipped"] * len(precisions) + foretold == statuses
    assert re.search(r"^ *trt .*skipped", planned, re.M)
    assert {cell["environment"]: cell["baseline"] for cell in cells} == {
        "trt": None,
        "first": None,
        "second": "first",
    }
    assert "against first" in planned
    assert outcome.code == 0
