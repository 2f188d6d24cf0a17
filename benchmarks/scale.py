"""Times a project of the paper's size, filled with synthetic rows: filtering, an unchanged rerun, search and trace.

    python benchmarks/scale.py [--photos 24000 240000] [--keep FOLDER]

Each photo is an empty file whose fingerprint is already stored, with three garments. Images are a few bytes, since
none of the timed steps reads them. Embeddings have SigLIP's length, and lie on overlapping clusters.
"""

import os
import shutil
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from bootcomp_models.files.checkpoint import Card, write_card
from bootcomp_models.files.hub import BUILT_IN_FOLDER
from bootcomp_models.keys import bytes_key
from bootcomp_models.text.categories import PANTS, SHOES, UPPER
from bootcomp_pipeline import Library
from bootcomp_pipeline.assets.decomposed_garments import GARMENTS, DecomposedGarments
from bootcomp_pipeline.assets.dreamsim_scores import SCORES, DreamsimScores
from bootcomp_pipeline.assets.filtered_multi_garment_set import FilteredMultiGarmentSet
from bootcomp_pipeline.assets.parsed_segments import SEGMENTS, ParsedSegments
from bootcomp_pipeline.corpus.ingest import ingest
from bootcomp_pipeline.corpus.scanning import scan
from bootcomp_pipeline.lineage.sets import save_set
from bootcomp_pipeline.project.project import VARIABLE, Project
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.store import tables

CHANNELS, LATENT_CHANNELS, CLUSTERS = 768, 48, 500
CHUNK, QUERIES = 20_000, 50
SETTINGS = """preset = "smoke"
tau = 0.4
sources = ["list.csv"]
models.decomposer = "./given"
corpus.shards = 64
"""
MEASURED = "from pathlib import Path; print(Path('/proc/self/status').read_text().split('VmHWM:')[1].split()[0])"


def keyed(rows: pl.DataFrame, *columns: str) -> pl.DataFrame:
    texts = rows.select(pl.concat_str(*columns)).to_series()
    return rows.with_columns(key=pl.Series([bytes_key(text.encode()) for text in texts]), image=pl.lit(b"png"))


def embeddings(count: int, seed: int) -> np.ndarray:
    """Clusters as wide as the gaps between them, in a subspace, plus noise in every direction."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    centres, basis = fixed.normal(size=(CLUSTERS, LATENT_CHANNELS)), fixed.normal(size=(LATENT_CHANNELS, CHANNELS))
    points = centres[rng.integers(CLUSTERS, size=count)] + rng.normal(size=(count, LATENT_CHANNELS))
    vectors = (points @ basis).astype(np.float32) + 2 * rng.standard_normal((count, CHANNELS), np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def build(root: Path, photos: int) -> None:
    names = [f"photos/{n % 256}/{n}.jpg" for n in range(photos)]
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    pl.DataFrame({"person": names, "caption": [f"Photo {n}" for n in range(photos)]}).write_csv(root / "list.csv")
    (root / "bootcomp.toml").write_text(SETTINGS)
    project, rng = Project.open(root), np.random.default_rng(0)
    store, weights = project.store, Weights(project)
    shutil.copytree(BUILT_IN_FOLDER / "backbone/unet", root / "given/decomp")
    write_card(root / "given/decomp", Card(project.settings.decomposition.sampling, [UPPER, PANTS, SHOES], "pad"))

    keys = list(scan(project).keys.values())
    prints = pl.DataFrame({"key": keys, "content": keys, "signature": [rng.bytes(72) for _ in keys]})
    sizes = {name: pl.lit(1, pl.Int64) for name in ("length", "width", "height", "orientation")}
    store.write(tables.FINGERPRINTS, prints.with_columns(**sizes))
    ingest(project)
    segments = ParsedSegments(weights).inputs.join(pl.DataFrame({"category": [UPPER, PANTS, SHOES]}), how="cross")
    store.write(SEGMENTS, keyed(segments, "input", "category").with_columns(area=0.1, box=[0, 0, 1, 1]))
    for number, rows in enumerate(keyed(DecomposedGarments(weights).inputs, "input").iter_slices(CHUNK)):
        vectors = pl.Series(embeddings(len(rows), number))
        embedder = pl.lit(weights.of("models.embedder"))
        store.write(GARMENTS, rows.with_columns(seed=pl.lit(0, pl.Int64), embedder=embedder, embedding=vectors))
    scores = keyed(DreamsimScores(weights).inputs, "input")
    store.write(SCORES, scores.with_columns(scorer=pl.lit("synthetic"), distance=rng.uniform(0, 0.66, len(scores))))


def timed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def command(root: Path, *arguments: str) -> str:
    """Seconds, with the interpreter's start, and peak memory."""
    script = f"from bootcomp_pipeline.cli import app; app({[*arguments]}, standalone_mode=False); {MEASURED}"
    started = time.perf_counter()
    variables = os.environ | {VARIABLE: str(root)}
    done = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True, check=True)
    return f"{time.perf_counter() - started:.1f} s, {int(done.stdout.split()[-1]) / 2**20:.1f} GB"


def filter_at(root: Path, tau: str) -> None:
    """What the asset does."""
    filtered = FilteredMultiGarmentSet(Weights(Project.open(root)), tau)
    save_set(filtered.store, tables.TRAINING_SETS, filtered.members)


def in_python(root: Path) -> dict[str, str]:
    taus = [f"{0.4 + np.random.default_rng().uniform(0, 0.01):.6f}" for _ in range(3)]
    figures = {
        "Filter at a new tau, in the asset": f"{np.median([timed(lambda t=t: filter_at(root, t)) for t in taus]):.2f} s"
    }
    library, queries = Library(root), embeddings(QUERIES, 10**6)
    figures["First search, in Python"] = f"{timed(lambda: library.search(queries[0].tolist())):.2f} s"
    table, best = library.project.store.open(GARMENTS), pl.DataFrame()
    for batch in table.search().select(["key", "embedding"]).limit(None).to_batches(CHUNK):
        rows = pl.DataFrame(batch)
        scores = rows["embedding"].to_numpy() @ queries.T
        for query, places in enumerate(np.argsort(-scores, axis=0)[:10].T):
            best = pl.concat(
                [best, pl.DataFrame({"query": query, "key": rows["key"][places], "score": scores[places, query]})]
            )
    truth = [{*best.filter(query=query).top_k(10, by="score")["key"]} for query in range(QUERIES)]
    found: list[pl.DataFrame] = []
    times = [timed(lambda q=query: found.append(library.search(q.tolist()))) for query in queries]
    recall = np.mean([len({*hits["key"]} & want) / 10 for hits, want in zip(found, truth, strict=True)])
    figures["Later searches, median"] = f"{1000 * np.median(times):.0f} ms at recall@10 {recall:.3f}"
    garment = found[0].row(0, named=True)
    for name in ("key", "photo"):
        seconds = timed(lambda name=name: library.trace(garment[name]))
        figures[f"Trace a {name.replace('key', 'garment')}, in Python"] = f"{seconds:.2f} s"
    return {**figures, "garment": garment["key"]}


def cold_status(root: Path) -> str:
    (root / "data/cache/statuses.json").unlink()
    return command(root, "status")


def measure(root: Path) -> dict[str, str]:
    first = command(root, "run", "--until=captions")  # builds the index, and copies the captions
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        figures = pool.submit(in_python, root).result()
    garment, tau = figures.pop("garment"), f"{0.41 + np.random.default_rng().uniform(0, 0.01):.6f}"
    return {
        "First `run`, which builds the index": first,
        "`run --until captions` with nothing changed": command(root, "run", "--until=captions"),
        "`run --dry-run`": command(root, "run", "--dry-run", "--until=captions"),
        "`run --tau X --until` the filter": command(
            root, "run", f"--tau={tau}", f"--until={FilteredMultiGarmentSet.name}"
        ),
        "`status`": command(root, "status"),
        "`status` with nothing kept, as after an edit": cold_status(root),
        "`search KEY`": command(root, "search", garment),
        "`trace KEY`": command(root, "trace", garment),
        **figures,
    }


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, nargs="+", default=[24_000, 240_000])
    parser.add_argument("--keep", type=Path, help="build the projects here, and reuse them next time")
    options, columns = parser.parse_args(), []
    with TemporaryDirectory() as temporary:
        for photos in options.photos:
            if not (root := (options.keep or Path(temporary)).resolve() / str(photos)).exists():
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    pool.submit(build, root, photos).result()
            columns.append(measure(root))
    print("| |", " | ".join(f"{photos:,} photos" for photos in options.photos), "|\n|---|" + "---|" * len(columns))
    for name in columns[0]:
        print(f"| {name} |", " | ".join(column[name] for column in columns), "|")


if __name__ == "__main__":
    main()
