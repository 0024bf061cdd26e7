"""Made-up results of the kind that real runs give. None of these figures was measured."""

import json
import random
from datetime import UTC, datetime

from trtmatrix.core import results as r

ERRORS = {"fp32": 4e-7, "tf32": 3e-4, "fp16": 1.5e-3, "bf16": 1e-2, "int8": 3e-2}
TIMES = {"fp32": 2.4, "tf32": 1.3, "fp16": 0.62, "bf16": 0.7, "int8": 0.41}
PRECISIONS = ("fp32", "tf32", "fp16")
HOSTILE = (
    "=1+1</title></svg></pre><script>alert(1)</script><img src=x onerror=alert(1)>\"'&amp; [red]x[/b]"
    " | `a` **b** [c](d) @team #1 \x00\x1b[2J\u202e\n# $(id) 模型" + "w" * 120
)


def change(record, **fields):
    """Records are frozen. Made-up ones are easier to write by changing them."""
    vars(record).update(fields)


def environment(name, baseline=None, **fields):
    release = name.partition("-")[2]
    defaults = {
        "backend": "tensorrt",
        "on_gpu": True,
        "source": f"example/tensorrt:{release}",
        "digest": "sha256:" + f"{random.Random(name).getrandbits(256):064x}",
        "versions": {"runtime": f"{release}.0", "python": "3.12.3", "cuda": "12.6", "gpu": "NVIDIA L4"},
    }
    return r.EnvironmentRecord(name=name, baseline=baseline, **defaults | fields)


def latency(median, ratio=None, verdict="same", spread=0.008, allowance=0.05):
    compared = {}
    if ratio:
        compared = {"ratio": ratio, "interval": (ratio - spread, ratio + spread), "verdict": verdict}
        median *= ratio
    return r.Latency(
        median_ms=median,
        p90_ms=median * 1.04,
        p99_ms=median * 1.12,
        end_to_end_ms=median + 0.09,
        enqueue_ms=0.012,
        throughput=1000 / median,
        cuda_graph=True,
        rounds=6,
        process_medians_ms=[median * (0.99 + 0.004 * n) for n in range(6)],
        deciles_ms=[median * f for f in (0.95, 0.97, 0.98, 0.99, 0.995, 1, 1.005, 1.01, 1.02, 1.04, 1.3)],
        allowance=allowance,
        **compared,
    )


def cell(model, environment, precision, shape="default", **fields):
    noise = random.Random(f"{model}{environment.name}{precision}{shape}")
    error = ERRORS[precision] * noise.uniform(0.8, 1.3)
    power = int(f"{error:e}".partition("e")[2])
    output = r.OutputAccuracy(
        name="logits",
        passed=True,
        rel_l2=error,
        max_abs=error * 9,
        cosine=1 - error**2,
        mean_rel=error * 3,
        elements=8000,
        limit_rel_l2=ERRORS[precision] * 8,
        worst_sample="sample 3",
        worst_element=[3, 417],
        histogram={power - 2: 240, power - 1: 2100, power: 5200, power + 1: 310},
    )
    ratio = noise.uniform(0.99, 1.02) if environment.baseline else None
    defaults = {
        "status": "ok",
        "target": environment.target,
        "baseline": environment.baseline,
        "method": "graph" if environment.name.startswith("trt-11") else "flags",
        "folder": f"cells/{noise.getrandbits(48):x}",
        "build": r.Build(seconds=41.2, engine_bytes=46_000_000, options={"optimization_level": "3"}),
        "latency": latency(TIMES[precision] * (1 + len(model + shape) % 3), ratio),
        "accuracy": r.Accuracy(
            against="ONNX Runtime on the CPU, in FP32",
            samples=8,
            outputs=[output],
            metrics=[r.MetricResult(name="top-1 agreement", value=1, reference=1, limit=0.99, passed=True)],
        ),
        "determinism": {
            probe: r.Probe(runs=runs, distinct=1, classes=[r.OutputClass(count=runs)])
            for probe, runs in {"repeats": 30, "threads": 15, "processes": 6, "builds": 2}.items()
        },
        "audit": r.Audit(
            layers=60,
            layer_share={precision: 0.9} | {"fp32": 1 if precision == "fp32" else 0.1},
            time_share={precision: 0.96} | {"fp32": 1 if precision == "fp32" else 0.04},
        ),
    }
    return r.Cell(
        model=model, environment=environment.name, precision=precision, shape=shape, **defaults | fields
    )


def not_run(model, environment, precision, status, reason, **fields):
    return r.Cell(
        model=model,
        environment=environment.name,
        precision=precision,
        shape="default",
        baseline=environment.baseline,
        status=status,
        reason=reason,
        **fields,
    )


def run(environments, cells, **fields):
    verdicts = {cell.verdict for cell in cells}
    defaults = {
        "verdict": next((verdict for verdict in ("fail", "undecided") if verdict in verdicts), "pass"),
        "version": "0.1.0",
        "started": datetime(2026, 3, 9, 2, 30, tzinfo=UTC),
        "seconds": 754,
        "matrix": "matrix.yaml",
        "hosts": [
            r.Host(
                name="bench-1",
                target=target,
                system="Linux 6.8",
                cpu="AMD EPYC 7313",
                gpu="NVIDIA L4",
                driver="580.65",
                rounds=[
                    *(r.Conditions(clock_mhz=2040 - 15 * n, temperature_c=58 + n) for n in range(6)),
                    r.Conditions(clock_mhz=1200, throttling=["power cap"], disturbed="the clock fell by 41%"),
                ],
            )
            for target in dict.fromkeys(each.target for each in environments)
        ],
        "models": [
            r.ModelRecord(name=name, source=f"models/{name}.onnx", digest="5f0c" * 8)
            for name in dict.fromkeys(cell.model for cell in cells)
        ],
    }
    return r.Results(environments=environments, cells=cells, **defaults | fields)


def finding(kind, message, severity="fail", **fields):
    return r.Finding(kind=kind, severity=severity, message=message, **fields)


def passing():
    """Twelve cells, one of them faster."""
    environments = [environment("trt-10.3"), environment("trt-10.13", "trt-10.3")]
    cells = [cell(m, e, p) for m in ("resnet50", "encoder") for e in environments for p in PRECISIONS]
    change(cells[5], latency=latency(cells[2].latency.median_ms, 0.88, "faster"))
    return run(environments, cells)


def failing():
    """A blocked release, an undecided one, and one of nearly every kind of finding."""
    old = environment("trt-10.3")
    new = environment("trt-10.13", old.name)
    newest = environment("trt-11.0", old.name, env_names=["CUDA_MODULE_LOADING"])
    newest.versions["cuda"] = "13.0"
    cells = {
        (m, e.name, p): cell(m, e, p)
        for m in ("resnet50", "encoder")
        for e in (old, new, newest)
        for p in PRECISIONS
    }

    slow = cells["encoder", newest.name, "fp16"]
    change(slow, latency=latency(cells["encoder", old.name, "fp16"].latency.median_ms, 1.15, "slower"))
    change(slow, findings=[finding("slower", "Takes 15% longer than trt-10.3 (14% to 16%); 5% is allowed.")])
    slow.build.options["optimization_level"] = "4"
    change(
        slow,
        layer_changes=[
            r.LayerChange(
                change="lost fusion",
                nodes=["/layer.3/MatMul", "/layer.3/Add"],
                baseline=["gemm_bias_3"],
                candidate=["gemm_3", "add_3"],
                baseline_ms=0.021,
                candidate_ms=0.058,
            )
        ],
    )

    wrong = cells["resnet50", newest.name, "fp16"]
    change(wrong.accuracy.outputs[0], passed=False, rel_l2=0.21)
    change(wrong.accuracy.metrics[0], passed=False, value=0.75)
    change(
        wrong,
        findings=[finding("inaccurate", "logits is off by 21%; 1.2% is allowed.", nodes=["/layer.7/MatMul"])],
    )
    change(
        wrong,
        explanations=[
            r.Explanation(
                title="One node overflows in FP16",
                text="With this node kept in FP32 the outputs are right again.",
                nodes=["/layer.7/MatMul"],
                snippet="models:\n  resnet50:\n    keep_fp32: [/layer.7/MatMul]",
                bundle="repro/resnet50-fp16",
            )
        ],
    )
    wrong.determinism["builds"] = r.Probe(
        runs=3,
        distinct=2,
        classes=[r.OutputClass(count=2), r.OutputClass(count=1, max_abs=2e-3, rel_l2=1e-4)],
    )
    wrong.determinism["threads"] = r.Probe(not_measured="too little free memory for a second context")

    cells["encoder", newest.name, "tf32"] = not_run(
        "encoder",
        newest,
        "tf32",
        "failed",
        "The build aborted (SIGABRT).",
        findings=[finding("failed", "The build aborted (SIGABRT).")],
        log_excerpt="[TRT] [I] Building\n\x1b[31m[TRT] [E] Error Code 10: no implementation for node\x1b[0m",
    )
    noisy = cells["encoder", new.name, "fp32"]
    change(noisy, latency=latency(noisy.latency.median_ms, 1.04, "inconclusive", spread=0.03))
    change(noisy, undecided="The latency interval (+1% to +7%) straddles the 5% allowance.")
    waived = cells["resnet50", new.name, "tf32"]
    change(waived, latency=latency(waived.latency.median_ms, 1.08, "slower"))
    change(
        waived, findings=[finding("slower", "Takes 8% longer.", "warning", accepted="agreed with the team")]
    )
    quick = cells["resnet50", new.name, "fp16"]
    change(quick, latency=latency(quick.latency.median_ms, 0.88, "faster"))
    return run([old, new, newest], list(cells.values()))


def without_gpu():
    """What the shipped matrix gives on a laptop."""
    reason = "This host has no NVIDIA GPU."
    skipped = [
        environment(name, baseline, not_run=reason, versions={}, digest=None)
        for name, baseline in [("trt-8.6", None), ("trt-10.13", "trt-8.6"), ("trt-11.0", "trt-8.6")]
    ]
    on_cpu = [
        environment(name, baseline, backend="onnxruntime", on_gpu=False, versions={"runtime": name[4:]})
        for name, baseline in [("ort-1.21", None), ("ort-1.22", "ort-1.21")]
    ]
    cells = [not_run("encoder", e, p, "skipped", reason) for e in skipped for p in PRECISIONS]
    for each in on_cpu:
        cells.append(not_run("encoder", each, "tf32", "unsupported", "TF32 does not exist on a CPU."))
        for precision in ("fp32", "fp16"):
            timed = latency(9.1, 1.09 if each.baseline else None, "inconclusive", 0.1, allowance=None)
            cells.append(cell("encoder", each, precision, latency=timed, audit=None))
    return run(
        skipped + on_cpu, cells, notices=["No TensorRT release was tested: this host has no NVIDIA GPU."]
    )


def fleet():
    """Passes on one target and fails on the other."""
    environments = [
        environment(name, baseline, target=target)
        for target in ("h100", "orin")
        for name, baseline in [("trt-10.3", None), ("trt-10.13", "trt-10.3")]
    ]
    cells = [cell("encoder", e, p, folder=None) for e in environments for p in PRECISIONS]
    change(cells[-1], findings=[finding("non-finite", "logits holds 12 NaN values.")])
    return run(environments, cells)


def large(size):
    """Forty cells a model; every 23rd candidate cell is slower."""
    environments = [
        environment("trt-10.3"),
        *(environment(f"trt-10.{n}", "trt-10.3") for n in (7, 9, 13, 16)),
    ]
    cells = [
        cell(f"model-{number}", each, precision, shape)
        for number in range(size // 40)
        for shape in ("b1", "b8")
        for each in environments
        for precision in (*PRECISIONS, "int8")
    ]
    for slow in [cell for cell in cells if cell.baseline][::23]:
        change(slow, latency=latency(slow.latency.median_ms, 1.2, "slower"))
        change(slow, findings=[finding("slower", f"Takes 20% longer: {slow.latency.median_ms:.2f} ms.")])
    return run(environments, cells)


def hostile():
    """The failing run, with markup and control characters after every free text."""
    fixed = {"verdict", "precision", "status", "severity", "method", "basis", "started", "folder", "kind"}

    def spoil(value, key=None):
        if isinstance(value, dict):
            free_keys = key in ("versions", "options", "layer_share", "time_share")
            return {spoil(k) if free_keys else k: spoil(v, k) for k, v in value.items()}
        if isinstance(value, list):
            return [spoil(item) for item in value]
        return HOSTILE + value if isinstance(value, str) and key not in fixed else value

    results = failing()
    change(results, notices=["A notice."])
    return r.Results.model_validate(spoil(results.model_dump(mode="json")))


def write_layers(results, folder, count=60, prefix=""):
    """Gives every cell that has a folder its layers.json."""
    texts = {}
    for each in results.cells:
        if each.folder:
            if each.precision not in texts:
                texts[each.precision] = json.dumps([layer(n, each.precision, prefix) for n in range(count)])
            (folder / each.folder).mkdir(parents=True, exist_ok=True)
            (folder / each.folder / "layers.json").write_text(texts[each.precision])


def write_bundles(results, folder):
    for bundle in (each.bundle for cell in results.cells for each in cell.explanations if each.bundle):
        (folder / bundle).mkdir(parents=True)
        (folder / bundle / "repro.py").write_text("print('ran')")
        (folder / bundle / "model.onnx").write_text("weights")


def layer(number, precision, prefix):
    precision = precision if number % 10 else "fp32"
    tensors = [
        r.Tensor(name=f"{prefix}t{n}", shape=[8, 128, 384], dtype=precision) for n in (number, number + 1)
    ]
    return r.Layer(
        name=f"{prefix}gemm_{number}",
        type=prefix + ("Gemm" if number % 10 else "Reformat"),
        precision=precision,
        inputs=tensors[:1],
        outputs=tensors[1:],
        nodes=[f"{prefix}/layer.{number}/MatMul", f"/layer.{number}/Add"],
        tactic=f"{prefix}sm89_xmma_gemm_128x128",
        ms=0.002 * (1 + number * 7 % 11),
    ).model_dump()
