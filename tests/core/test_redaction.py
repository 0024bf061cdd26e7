import pytest

from trtmatrix.core.redaction import without_credentials, without_url_paths, without_values


@pytest.mark.parametrize(
    "url", ["hf://org/repo@main/m.onnx", "git+https://host:8443/a.git@v1", "http://[::1]:80/a@b"]
)
def test_a_revision_is_no_login(url):
    assert without_credentials(url) == url


def test_a_value_is_hidden_as_python_quotes_it():
    key = "first\nsecond\\third"
    assert without_values(repr(KeyError(key)), {"KEY": key}) == "KeyError('$KEY')"


@pytest.mark.parametrize(
    ("package", "shown"),
    [
        (
            "a @ https://host/hunter2/a-1-py3-none-any.whl#sha256=0",
            "a @ https://host/.../a-1-py3-none-any.whl",
        ),
        ("--index-url https://host/hunter2/, a==1", "--index-url https://host/..., a==1"),
        ("a @ git+https://me:hunter2@host/org/a@v1", "a @ git+https://host/org/a@v1"),
    ],
)
def test_a_token_in_a_packages_address_is_hidden(package, shown):
    assert without_url_paths(package) == shown


def test_the_name_of_the_keras_backend_stays_readable():
    error = "No module named 'tensorflow.python'"
    assert without_values(error, {"KERAS_BACKEND": "tensorflow"}) == error
