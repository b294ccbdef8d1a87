"""Every block of the manual is named by a test that runs it, or is listed here with the reason that none does."""

import ast
import re
import shlex
import subprocess
import tomllib
from collections import Counter

import pytest
import typer

from tests.docs.pages import ROOT, block, every_block
from tsuba.cli.app import app

NOT_RUN = {
    "README.md#tsuba sh": "it runs these tests; .ci/run runs both of its commands",
    "architecture.md#architecture text": "a drawing",
    "commands.md#profilers-and-debuggers sh": "it needs NVIDIA's tools",
    "diagnostics.md#toolchain sh": "it would replace the NVRTC that is installed",
    "editor.md#the-editor sh": "it installs from the network",
    "editor.md#neovim lua": "an editor's settings",
    "editor.md#helix toml": "an editor's settings",
    "examples/README.md#chatting-with-a-llama sh": "it downloads 270 MB; tests/llama runs small models",
    "examples/README.md#chatting-with-a-llama text": "it needs those weights",
}
# Its commands take minutes, or a GPU. tests/benchmarks and tests/proof run them small.
SLOW_COMMANDS = "performance.md"


def texts(language):
    return [each for each in every_block() if each.language == language]


def test_every_block_is_named_by_a_test():
    sources = [path.read_text("utf-8") for path in ROOT.glob("tests/**/*") if path.suffix in (".py", ".ts", ".js")]
    named = set(re.findall(r"[\w/-]+\.md#[\w-]+ \w+(?: \d+)?", "\n".join(sources)))
    seen, missing = Counter(), []
    for key, language, _ in every_block():
        seen[key] += 1
        if not named & {key, f"{key} {seen[key]}"} and not (key.startswith(SLOW_COMMANDS) and language == "sh"):
            missing.append(f"{key} {seen[key]}")
    assert missing == [], "run each in a test of tests/docs"


@pytest.mark.parametrize("key", NOT_RUN)
def test_a_reason_is_for_one_block(key):
    assert block(key)


def test_shell_parses():
    for key, _, text in texts("sh"):
        assert subprocess.run(["bash", "-n"], input=text, text=True).returncode == 0, key


def test_commands_extras_and_targets_exist():
    commands = typer.main.get_command(app).commands
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    targets = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text())
    for key, _, text in texts("sh"):
        for line in re.findall(r"(?m)^tsuba ([^&\n]*)", text):
            name, *arguments = shlex.split(line, comments=True)
            assert commands[name].make_context(name, arguments), key
        assert set(re.findall(r"pip install .*\[(\w+)\]", text)) <= set(extras), key
        assert set(re.findall(r"(?m)^make ([\w-]+)", text)) <= set(targets), key


def test_python_parses():
    """Some of it runs only on a GPU."""
    for key, _, text in texts("python"):
        assert ast.parse(text, key).body


def test_editors_start_the_server():
    server = tomllib.loads(block("editor.md#helix toml"))["language-server"]["tsuba"]
    assert [server["command"], *server["args"]] == ["tsuba", "lsp"]
    assert 'cmd = { "tsuba", "lsp" }' in block("editor.md#neovim lua")


def test_the_readme_installs_as_the_tested_page_does():
    assert block("README.md#in-a-typescript-project sh") == block("npm.md#tsuba-in-an-npm-project sh")
