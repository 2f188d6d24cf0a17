"""Times each command once on a finished demo project, with the interpreter's start. It changes nothing there.

python benchmarks/commands.py [PROJECT]
"""

import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

from bootcomp_pipeline import Library
from bootcomp_pipeline.project.project import VARIABLE


def main() -> None:
    library = Library(sys.argv[1] if len(sys.argv) > 1 else None)
    photo, product, key = library.photos()["path"][0], library.pairs()["path"][0], library.garments()["key"][0]
    with TemporaryDirectory() as out:
        dress = ["generate", f"--garment=upper garment={product}"]
        commands = {
            "--help": ["--help"],
            "status": ["status"],
            "taus": ["taus"],
            "run, with nothing changed": ["run"],
            "trace KEY": ["trace", key],
            "search KEY": ["search", key],
            "search PICTURE": ["search", product],
            "generate, one outfit": [*dress, f"--out={out}/one"],
            "generate, with try-on and pose": [*dress, f"--person={photo}", f"--pose={photo}", f"--out={out}/worn"],
            "generate, 64 pictures": [*dress, "--images=64", f"--out={out}/many"],
            "generate, resumed with nothing left": [*dress, "--images=64", f"--out={out}/many"],
            "decompose, one photo": ["decompose", photo, f"--out={out}/apart"],
            "calibrate": ["calibrate"],
            "evaluate, 48 outfits": ["evaluate"],
            "export set": ["export", "set", f"{out}/set"],
            "check": ["check"],
            "verify": ["verify"],
        }
        for name, arguments in commands.items():
            started, command = time.perf_counter(), [sys.executable, "-m", "bootcomp_pipeline", *arguments]
            subprocess.run(
                command, env=os.environ | {VARIABLE: str(library.project.root)}, capture_output=True, check=True
            )
            print(f"| `{name}` | {time.perf_counter() - started:.2f} s |", flush=True)


if __name__ == "__main__":
    main()
