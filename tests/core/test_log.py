import pytest

from trtmatrix.core.log import RUN_LOG, hide, log, logging_to


def test_a_bug_keeps_its_traceback_and_no_secret(tmp_path):
    hide([{"TOKEN": "hunter22"}])
    with pytest.raises(ValueError, match="hunter22"), logging_to(tmp_path):
        log.info("fetching https://me:word@example.test/private/a.whl")
        raise ValueError("hunter" + "22")
    text = (tmp_path / RUN_LOG).read_text()
    assert "Traceback" in text and "ValueError: $TOKEN" in text
    assert not any(secret in text for secret in ("hunter22", "me:word", "private"))
