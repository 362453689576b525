"""The recipes in CONTRIBUTING.md, followed on a copy of the package."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

CHECKOUT = Path(__file__).parent.parent


def test_a_check_and_a_dialect_are_one_file_one_line_and_one_test(tmp_path):
    settings = tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))
    for package, folder in settings["tool"]["setuptools"]["package-dir"].items():
        shutil.copytree(CHECKOUT / folder, tmp_path / package.replace(".", "/"))
    guide = (CHECKOUT / "CONTRIBUTING.md").read_text("utf-8")
    blocks = re.findall(r"```python\n(.*?)```", guide, re.DOTALL)
    lines = re.findall(r"add the line `(.*?)`", guide)
    for code, line, file, name, opening in (
        (blocks[0], lines[0], "scoring/checks/answer_length", "AnswerLength", "type[Check]] = {"),
        (blocks[2], lines[1], "collector/dialects/acme", "", "DIALECTS = ("),
    ):
        module = tmp_path / f"tracegrade/{file}.py"
        module.write_text(code)
        imported = f"from .{module.stem} import {name}" if name else f"from . import {module.stem}"
        index = module.with_name("__init__.py")
        listed = index.read_text().replace(opening, opening + line)
        index.write_text(f"{imported}\n{listed}")
    calls = [f"{name}()" for name in re.findall(r"def (test_\w+)", guide)]
    program = "\n".join([blocks[1], blocks[3], *calls])
    paths = {"PYTHONPATH": f"{tmp_path}{os.pathsep}{CHECKOUT}"}
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | paths, capture_output=True
    )
    assert (len(calls), done.returncode, done.stderr) == (2, 0, b"")
