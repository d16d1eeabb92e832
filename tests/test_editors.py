import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EDIT = """
vim.cmd.edit("typo.rules")
assert(vim.wait(60000, function() return #vim.diagnostic.get(0) > 0 end), "no diagnostic")
local found = vim.diagnostic.get(0)[1]
io.write(found.lnum, ":", found.col, " ", found.code)
vim.api.nvim_buf_set_lines(0, 1, 2, false, { "b(X):-parent(X)." })
assert(vim.wait(60000, function() return #vim.diagnostic.get(0) == 0 end), "still a diagnostic")
vim.lsp.buf.format({ timeout_ms = 60000 })
vim.cmd("silent write")
"""


def test_neovim_shows_a_mistake_and_formats_the_repair(write, tmp_path):
    command = ["nvim", "--clean", "--headless", "-n"]
    is_recent = [*command, "+if !has('nvim-0.11') | cquit | endif", "+quit"]
    if not shutil.which("nvim") or subprocess.call(is_recent):
        pytest.skip("needs Neovim 0.11 or later")
    settings = re.search(r"```lua\n(.*?)```", (ROOT / "docs/tools.md").read_text(), re.S)[1]
    path = write("parent(a).\nb(X) :- parnet(X).\n", "typo.rules")
    search = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": search, "XDG_STATE_HOME": str(tmp_path)}
    command += ["-l", write(settings + EDIT, "edit.lua")]
    assert subprocess.check_output(command, env=environment) == b"1:8 undefined-predicate"
    assert Path(path).read_text() == "parent(a).\nb(X) :- parent(X).\n"


def test_the_extension_names_our_grammar_and_version():
    manifest = json.loads((ROOT / "editors/vscode/package.json").read_text())
    grammar = json.loads((ROOT / "grammars/rules.tmLanguage.json").read_text())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert manifest["contributes"]["grammars"][0]["scopeName"] == grammar["scopeName"]
    assert manifest["version"] == project["version"]
