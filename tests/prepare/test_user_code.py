from trtmatrix.prepare.user_code import load_function


def test_a_metric_that_was_edited_is_loaded_anew(tmp_path):
    for value in (1, 2):
        (tmp_path / "metric.py").write_text(f"def score(): return {value}")
        assert load_function(tmp_path / "metric.py", "score")() == value
