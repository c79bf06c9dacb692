"""Finds the code examples in the README and the manual."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

PAGES = [Path("README.md"), *sorted(Path("docs").glob("*.md"))]
PROGRAMS = {"python": "py", "js": "mjs"}
NOT_CODE = {"", "csv", "jinja", "json", "text", "toml", "turtle", "yaml"}
_FENCED = re.compile(r"^( *)```(\S*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Example:
    """One shell command, or a whole program."""

    language: str
    code: str


def examples_of(page):
    for _, language, block in _FENCED.findall(page.read_text()):
        code = dedent(block)
        if language in PROGRAMS:
            yield Example(language, code)
        elif language == "sh":
            yield from _commands(code.splitlines())
        elif language == "console" or code.startswith("$ "):
            yield from _commands(re.findall(r"^\$ (.*)", code, re.MULTILINE))
        else:
            assert language in NOT_CODE, f"{page}: nothing runs a block of {language}"


def _commands(lines):
    command = ""
    for line in lines:
        command += f"{line}\n"
        if not line.endswith("\\") and _is_whole(command):
            if not re.fullmatch(r"\s*(#.*)?\s*", command):
                yield Example("sh", command.strip())
            command = ""
    assert not command, f"this is not shell: {command}"


def _is_whole(command):
    # An unfinished here-document is only a warning.
    return not subprocess.run(["bash", "-nc", command], capture_output=True).stderr
