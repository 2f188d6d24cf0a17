"""Runs the product as its users do."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from urllib.error import URLError
from urllib.request import Request, urlopen

import psutil

MATERIALIZE = "source env.sh && dagster asset materialize --select composition_encoder"


def attempt(folder, *arguments, timeout=900, **variables):
    command = [sys.executable, "-m", "bootcomp_pipeline", *map(str, arguments)]
    return subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, timeout=timeout
    )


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


def graphql(address, query):
    body = json.dumps({"query": query}).encode()
    return json.load(urlopen(Request(f"{address}/graphql", body, {"Content-Type": "application/json"})))["data"]


def asset_nodes(address, fields):
    """What the Dagster UI knows of each asset."""
    nodes = graphql(address, f"{{assetNodes {{assetKey {{path}} {fields}}}}}")["assetNodes"]
    return {node["assetKey"]["path"][0]: node for node in nodes}


def staleness(ask):
    """What the Dagster UI shows for each asset and partition. `ask` answers a GraphQL query."""
    nodes = ask("{assetNodes {assetKey {path} isPartitioned isObservable staleStatus}}")["assetNodes"]
    states = {
        (node["assetKey"]["path"][0], None): node["staleStatus"]
        for node in nodes
        if not (node["isPartitioned"] or node["isObservable"])
    }
    keys = ", ".join(f"{{path: {json.dumps(node['assetKey']['path'])}}}" for node in nodes if node["isPartitioned"])
    for node in ask(f"{{assetNodes(assetKeys: [{keys}]) {{assetKey {{path}} partitionKeys staleStatusByPartition}}}}")[
        "assetNodes"
    ]:
        for key, state in zip(node["partitionKeys"], node["staleStatusByPartition"], strict=True):
            states[node["assetKey"]["path"][0], key] = state
    return states


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(project, command):
    """A Dagster UI or the studio, as its address and its process."""
    address = f"http://127.0.0.1:{(port := free_port())}"
    server = subprocess.Popen(["bash", "-c", f"source env.sh && exec {command} --port {port}"], cwd=project)
    try:
        for _ in range(240):
            with suppress(URLError), urlopen(address):
                break
            assert server.poll() is None
            time.sleep(0.5)
        yield address, psutil.Process(server.pid)
    finally:
        for process in [*psutil.Process(server.pid).children(recursive=True), server]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait()
