import signal
from pathlib import Path

import pytest

from ruleengine._cli.main import main

# A shell's background job ignores Ctrl-C, and the tests that send one would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def shared():
    """The examples and data sets that sit beside a maintainer's checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs ../shared")
    return folder


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text, name="main.rules"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return name

    return write


@pytest.fixture
def cli(capsys):
    """Run a command, and return its exit code, output and errors."""

    def cli(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return cli


def pytest_addoption(parser):
    text = "run the tests of a second device on this real one, such as cuda, and not on a fake"
    parser.addoption("--device", help=text)
