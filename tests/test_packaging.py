"""The package as users get it: built, and installed outside the checkout.

INSTALL_PYTHON names another Python to install it for.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

CHECKOUT = Path(__file__).parent.parent
UV = [sys.executable, "-m", "uv", "--quiet"]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    """The working tree, committed afresh, so that nothing that git ignores can help."""
    copy = tmp_path / "repository"
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=CHECKOUT).splitlines():
        if (CHECKOUT / name).is_file() and not name.startswith("tests/"):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "commit",
        "-m.",
        cwd=copy,
    )
    return copy


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_the_demo_and_serves_the_pages(repository, tmp_path, source):
    requirement = f"tracegrade[all] @ git+{repository.as_uri()}"
    if source == "wheel":
        run(*UV, "build", "--python", sys.executable, cwd=repository)
        [requirement] = repository.glob("dist/*.whl")
    run(
        *UV,
        "venv",
        "--python",
        os.environ.get("INSTALL_PYTHON", sys.executable),
        "env",
        cwd=tmp_path,
    )
    run(*UV, "pip", "install", "--python", "env", requirement, cwd=tmp_path)
    shutil.rmtree(repository)
    program = tmp_path / "env/bin/tracegrade"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([program, "demo", "--serve"], cwd=tmp_path, **pipes) as demo:
        try:
            printed = ""
            while "Ctrl-C" not in printed and (line := demo.stdout.readline()):
                printed += line
            assert "verify-before-refund" in printed
            [url] = re.findall(r"http://127\.0\.0\.1:\d+", printed)
            for path in ("/", "/violations", "/static/pages.css"):
                assert httpx.get(url + path, trust_env=False, timeout=60).status_code == 200
        finally:
            demo.terminate()
