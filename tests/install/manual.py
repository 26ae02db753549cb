"""The code blocks of the manual. As a program, it runs them all against the installed package.

A page's blocks run in order, and its `python` blocks share their variables.

- `python` must print something, and the text of each `print(...)  # text` comment.
- `sh` runs if one of its lines calls `structured-output`. It must exit with 0, or as an
  `# exits with N` comment says. The other `sh` blocks install the package, start a server or call
  one of `scripts/`, and are left to those scripts.
- `diff` is applied to the installed package until the end of its page.
- Any other block, such as a sample of output, is not code.
"""

import io
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from contextlib import ExitStack, chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_FENCE = re.compile(r"(?ms)^```(python|sh|diff)\n(.*?)^```$")


class Block(NamedTuple):
    place: str
    language: str
    code: str


def blocks_of(page, language=None):
    text = page.read_text(encoding="utf-8")
    for found in _FENCE.finditer(text):
        line = text.count("\n", 0, found.start()) + 1
        if language in (None, found[1]):
            yield Block(f"{page.name}:{line}", found[1], found[2])


def run_python(block, variables):
    with redirect_stdout(io.StringIO()) as output:
        exec(compile(block.code, block.place, "exec"), variables)
    printed = output.getvalue()
    assert printed, f"{block.place} prints nothing"
    for said in re.findall(r"print\(.*\)  # (.*)", block.code):
        assert said in printed, f"{block.place} says {said!r}, but prints {printed!r}"


def run_shell(block):
    said = re.search(r"# exits with (\d+)", block.code)
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", block.code],
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    problem = f"{block.place} exits with {done.returncode}:\n{done.stdout}{done.stderr}"
    assert done.returncode == (int(said[1]) if said else 0), problem


def apply_diff(block, folder, *options):
    command = ["git", "apply", "--unidiff-zero", *options]
    subprocess.run(command, cwd=folder, input=block.code, text=True, check=True)


def run_page(page):
    installed, variables = sysconfig.get_path("platlib"), {"__name__": "page"}
    with TemporaryDirectory() as folder, chdir(folder), ExitStack() as undo:
        shutil.copytree(ROOT / "examples", "examples")
        for block in blocks_of(page):
            if block.language == "python":
                run_python(block, variables)
            elif block.language == "diff":
                apply_diff(block, installed)
                undo.callback(apply_diff, block, installed, "--reverse")
            elif re.search(r"(?m)^structured-output ", block.code):
                run_shell(block)
            else:
                print(f"left out: {block.place}: {block.code.splitlines()[0]}", flush=True)
                continue
            print(f"ok: {block.place} ({block.language})", flush=True)


if __name__ == "__main__":
    import structured_output

    if Path(structured_output.__file__).resolve().is_relative_to(ROOT):
        sys.exit("the package is imported from the checkout; run scripts/test-install instead")
    for each in PAGES:
        run_page(each)
