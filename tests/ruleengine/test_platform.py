"""Files, processes and caches, where the system is less forgiving than usual."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import ruleengine

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /dev and /proc")
COMMAND = [sys.executable, "-m", "ruleengine"]


def test_output_goes_into_a_stream(write, cli):
    path, expected = write("a. b :- a."), cli("export", "kinship", "--to", "dot")[1]
    os.mkfifo("pipe")
    read = []
    reader = threading.Thread(target=lambda: read.append(Path("pipe").read_text()))
    reader.start()
    assert cli("export", "kinship", "--to", "dot", "--out", "pipe")[0] == 0
    reader.join()
    assert read == [expected] and Path("pipe").is_fifo()
    with open(write("first\n", "log"), "a") as log:
        subprocess.run(
            [*COMMAND, "export", path, "--to", "dot", "--out", "/dev/stdout"], stdout=log
        )
    assert Path("log").read_text().startswith("first\ndigraph")
    with open("/dev/full", "w") as full:
        done = subprocess.run([*COMMAND, "check", path], stdout=full, stderr=subprocess.PIPE)
    assert done.stderr == b"error: cannot write the output: No space left on device\n"


def test_problog_runs_under_a_low_memory_limit(write):
    command = f"ulimit -d 2000000; {' '.join(COMMAND)} query {write('0.5::a.', 'p.pl')} a"
    assert subprocess.check_output(["bash", "-c", command]) == b"a: 0.5\n"


def is_running(process):
    stat = Path(f"/proc/{process}/stat")
    return stat.exists() and stat.read_text().rpartition(")")[2].split()[0] != "Z"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.pl", "n(0). n(Y) :- n(X), Y is X + 1. query(n(_))."),
        (
            "p.rules",
            "0.5::e(X, Y) :- X in 1..30, Y in 1..30. q :- e(A, B), e(B, C), e(C, A). query(q).",
        ),
    ],
)
def test_a_child_ends_with_its_parent(write, name, text):
    with subprocess.Popen([*COMMAND, "query", write(text, name)]) as parent:
        listing, seen, children = Path(f"/proc/{parent.pid}/task/{parent.pid}/children"), 0, []
        while seen < 10:
            time.sleep(0.1)
            earlier, children = children, listing.read_text().split()
            seen = seen + 1 if children and children == earlier else 0
        parent.send_signal(signal.SIGKILL)
    for _ in range(50):
        time.sleep(0.1 * any(map(is_running, children)))
    assert not any(map(is_running, children))


def test_kernels_follow_their_helpers_and_run_without_a_cache(tmp_path):
    shutil.copytree(
        Path(ruleengine.__file__).parent,
        tmp_path / "ruleengine",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    folder = tmp_path / "ruleengine/_kernels"
    (folder / "outer.py").write_text(
        "from .jit import kernel\nfrom .inner import N\n@kernel\ndef value(): return N"
    )

    def value(number, **environment):
        (folder / "inner.py").write_text(f"N = {number}")
        code = "from ruleengine._kernels.outer import value; print(value())"
        command = [sys.executable, "-B", "-c", code]
        return int(subprocess.check_output(command, cwd=tmp_path, env=os.environ | environment))

    assert [value(1), value(22)] == [1, 22] and list(folder.glob("__pycache__/*.nbi"))
    # A file in a folder's place stops even the superuser.
    shutil.rmtree(folder / "__pycache__")
    (folder / "__pycache__").touch()
    assert value(3, XDG_CACHE_HOME=str(folder / "inner.py"), NUMBA_CACHE_DIR="") == 3


def test_the_kernels_run_where_the_user_has_turned_numba_off():
    script = (
        "import numba, ruleengine\n"
        "kb = ruleengine.loads('neural d(int) -> 0..1. output s/1. s(X+Y) :- d(0,X), d(1,Y).')\n"
        "print(round(kb.answers(d=[[[0.0, 0.0]] * 2])[0][1], 6), type(numba.njit(lambda: 0)))"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    shown = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert shown == "0.5 <class 'function'>\n"
