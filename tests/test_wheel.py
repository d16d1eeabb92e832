"""Builds the wheel from the sdist, and installs it in a new environment, away from the checkout."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = {"ruleengine": "", "grammars": "grammars/", "kb": "kb/", "neural": "neural/"}


def test_the_wheel_is_whole_checks_and_trains(tmp_path):
    source, environment = tmp_path / "source", tmp_path / "environment"
    left_out = shutil.ignore_patterns(
        ".*", "__pycache__", "build", "dist", "runs", "node_modules", "*.egg-info", "*.vsix"
    )
    shutil.copytree(ROOT, source, ignore=left_out)
    for_tests = {
        str(path.relative_to(source))
        for folder in ("tests", "docs", "examples")
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    expected = {
        f"ruleengine/{inside}{path.relative_to(source / folder)}"
        for folder, inside in FOLDERS.items()
        for path in (source / folder).rglob("*.*")
    }
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, source], check=True)
    with tarfile.open(*tmp_path.glob("*.tar.gz")) as sdist:
        assert for_tests <= {name.partition("/")[2] for name in sdist.getnames()}
    [wheel] = tmp_path.glob("*.whl")
    assert {
        name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name
    } == expected

    venv.create(environment)
    subprocess.run(
        [*pip, "--python", environment / "bin/python", "install", "--no-deps", wheel], check=True
    )
    # The dependencies are borrowed. A folder added this way does not bring its editable installs.
    [packages] = environment.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    # In the clone's root, the folder `ruleengine/` hides the installed package.
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    example = example.replace("sum.rules", "arithmetic/addition")
    subprocess.run([environment / "bin/python", "-c", example], cwd=source, check=True)
    # The first compile outlives the script and still writes here, so deleting would race with it.
    source.rename(tmp_path / "out of reach")
    command = environment / "bin/ruleengine"
    subprocess.run(
        [command, "check", "--strict", "kinship", "temporal/allen", "arithmetic/formula"],
        cwd=tmp_path,
        check=True,
    )
    for line in ["init sums", "train sums/sum.rules --data sums/table.csv --epochs 3 --out run"]:
        subprocess.run([command, *line.split()], cwd=tmp_path, check=True)
    assert json.loads((tmp_path / "run/metrics.json").read_text())["test_accuracy"] >= 0.8
