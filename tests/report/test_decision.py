import pytest

from tests.report import samples
from tests.report.samples import change
from trtmatrix.core.results import Failure
from trtmatrix.report.decision import decisions, headline, target_verdicts
from trtmatrix.report.points import points_of


def told(decision):
    return {
        heading: [f"{p.where}: {p.sentence}" for p in points] for heading, points in decision.points.items()
    }


def test_a_passing_candidate_is_told_with_what_got_faster():
    (decision,) = decisions(samples.passing())
    assert decision.title == "trt-10.13 can replace trt-10.3"
    assert "(5% allowed)" in decision.scope
    assert told(decision)["Faster"][0].startswith("resnet50 fp16: Takes 12% less time")


def test_blocked_candidates_come_first_and_name_their_nodes():
    blocked, undecided = decisions(samples.failing())
    assert blocked.title == "Do not move from trt-10.3 to trt-11.0"
    assert (
        "resnet50 fp16: logits is off by 21%; 1.2% is allowed. At /layer.7/MatMul." in told(blocked)["Blocks"]
    )
    assert undecided.title == "No verdict on trt-10.13"
    assert list(undecided.points) == ["Undecided", "Waived", "Faster"]
    assert "agreed with the team" in told(undecided)["Waived"][0]


def test_a_pass_without_tensorrt_says_so_even_without_a_notice():
    results = samples.without_gpu().model_copy(update={"notices": []})
    assert "says nothing about a TensorRT upgrade" in headline(results)
    tested, skipped = decisions(results)
    assert "not judged" in tested.scope
    assert skipped.title == "trt-8.6, trt-10.13 and trt-11.0 were not tested"


def test_an_interrupted_run_approves_nothing():
    results = samples.passing().model_copy(update={"complete": False, "verdict": "undecided"})
    assert {decision.state for decision in decisions(results)} == {"undecided"}
    assert "--resume" in headline(results)


def test_a_candidate_replaces_no_baseline_that_did_not_run():
    results = samples.passing()
    change(results, cells=[cell for cell in results.cells if cell.baseline])
    assert decisions(results)[0].title == "trt-10.13 passes, with no baseline to compare with"


def test_a_waiver_shows_in_the_title():
    results = samples.passing()
    change(results.cells[3], findings=[samples.finding("slower", "Slower.", "warning", accepted="agreed")])
    assert decisions(results)[0].title == "trt-10.13 can replace trt-10.3, with waivers"


def test_a_fix_is_told_along_with_the_baselines_fault():
    results = samples.passing()
    change(results.cells[0], findings=[samples.finding("inaccurate", "Wrong.", "warning")])
    change(results.cells[3], findings=[samples.finding("fixed", "Right now.", "warning")])
    candidate, baseline = decisions(results)
    assert candidate.title == "trt-10.13 can replace trt-10.3, with corrected results"
    assert told(candidate)["Fixed"] == ["resnet50 fp32: Right now."]
    assert (baseline.state, told(baseline)) == ("baseline", {"Warnings": ["resnet50 fp32: Wrong."]})


def test_a_wrong_cell_is_not_praised_for_its_speed():
    results = samples.passing()
    change(results.cells[5], findings=[samples.finding("inaccurate", "Wrong.")])
    assert told(decisions(results)[0]) == {"Blocks": ["resnet50 fp16: Wrong."]}


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        (["Wrong."] * 3, "resnet50 fp32, tf32 and fp16: Wrong."),
        (["By 1.", "By 2.", "By 3."], "resnet50 fp32: By 1. The same kind of result in tf32 and fp16."),
    ],
)
def test_repeats_are_folded_without_lending_one_cell_anothers_figures(messages, expected):
    results = samples.passing()
    for cell, message in zip(results.cells[3:6], messages, strict=True):
        change(cell, findings=[samples.finding("inaccurate", message)])
    assert told(decisions(results)[0])["Blocks"] == [expected]


def test_each_failed_gate_is_told():
    results = samples.passing()
    failed = [
        samples.finding("slower", f"{gate} fell short.").replace(gate=gate) for gate in ("p99", "throughput")
    ]
    change(results.cells[5], findings=failed)
    assert told(decisions(results)[0])["Blocks"] == [f"resnet50 fp16: {each.message}" for each in failed]


def test_the_largest_undecided_change_is_told_first():
    results = samples.passing()
    for cell, ratio in (results.cells[3], 1.04), (results.cells[11], 76):
        change(cell, latency=samples.latency(1, ratio, "inconclusive"), undecided="Too noisy.")
    (decision,) = decisions(results)
    assert told(decision)["Undecided"][0] == "encoder fp16: Too noisy."
    assert "to 76.0×" in decision.scope


def test_each_target_gets_its_own_verdict():
    results = samples.fleet()
    assert target_verdicts(results) == {"orin": "fail", "h100": "pass"}
    assert [decision.title for decision in decisions(results)] == [
        "Do not move from trt-10.3 to trt-10.13 on orin",
        "trt-10.13 can replace trt-10.3 on h100",
    ]
    assert target_verdicts(samples.passing()) == {}


def test_one_sentence_about_several_models_is_said_once():
    cells = [cell for cell in samples.passing().cells if cell.baseline and cell.precision == "fp32"]
    for cell in cells:
        change(cell, findings=[samples.finding("fixed", "It is right now.", "warning")])
    (point,) = points_of(cells)["Fixed"]
    assert (point.where, point.sentence) == ("2 cells in fp32", "It is right now.")


@pytest.mark.parametrize(
    ("second", "verdict"),
    [
        ({"backend": "tensorrt", "versions": {"runtime": "10.3.0.26"}}, "Nothing blocks: 2 of 3 cells ran."),
        (
            {"backend": "tftrt", "versions": {"runtime": "2.11.0", "tensorrt": "8.5.2"}},
            "No upgrade was tested: only TensorRT 8.5.2 ran.",
        ),
    ],
)
def test_the_headline_names_what_the_host_skipped(second, verdict):
    failure = Failure(stage="start", cause="optional", text="too new")
    environments = [
        samples.environment("a").replace(versions={"runtime": "8.5.2.2"}),
        samples.environment("b", "a").replace(**second),
        samples.environment("c").replace(not_run="too new"),
    ]
    cells = [samples.cell("m", each, "fp32") for each in environments[:2]]
    cells.append(samples.not_run("m", environments[2], "fp32", "skipped", "too new", failure=failure))
    expected = f"{verdict} Skipped c, which the host cannot run."
    assert headline(samples.run(environments, cells)) == expected
