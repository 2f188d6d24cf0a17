"""Runs the product as its users do."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

COMMANDS = Path(sysconfig.get_path("scripts"))


def attempt(folder, *arguments, **variables):
    command = [sys.executable, "-m", "bootcomp_pipeline", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, timeout=900)


def bootcomp(folder, *arguments, **variables):
    """Standard output, parsed if it should be JSON."""
    done = attempt(folder, *arguments, **variables)
    assert done.returncode == 0, done.stderr[-4000:]
    return json.loads(done.stdout) if "--json" in arguments else done.stdout


def refusal(folder, *arguments, **variables):
    """The message for a user's mistake, which is a line or two with no traceback."""
    done = attempt(folder, *arguments, **variables)
    assert done.returncode != 0
    assert "Traceback" not in done.stderr, done.stderr[-4000:]
    message = done.stderr[done.stderr.index("Error: ") :]
    assert len(message.splitlines()) <= 2
    return message


def init(folder, preset="smoke", sources=(), **settings):
    """`settings` are spelled with `__` for `.`."""
    options = [f"--set={name.replace('__', '.')}={json.dumps(value, default=str)}" for name, value in settings.items()]
    bootcomp(folder.parent, "init", folder, "--preset", preset, *(f"--source={each}" for each in sources), *options)
    return folder


def shell(folder, script):
    return subprocess.run(["bash", "-c", script], cwd=folder, capture_output=True, text=True, timeout=900)


def report_of(project):
    newest = max((project / "data" / "reports").glob("*/report.json"), key=lambda path: path.stat().st_mtime)
    return json.loads(newest.read_text()), newest.with_suffix(".html")


def computed(counts):
    return {asset: each["computed"] for asset, each in counts.items() if each["computed"]}
