import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from lancedb.expr import col
from pandera.errors import SchemaError

from bootcomp_pipeline.assets.dreamsim_scores import SCORES
from bootcomp_pipeline.store.store import Store, frame


def scores(*keys, distance=0.1):
    fixed = {"recipe": "r", "input": "i", "photo": "p", "scorer": "s", "distance": distance}
    return frame(SCORES, [{"key": key, **fixed} for key in keys])


@pytest.mark.parametrize(
    "rows", [scores("a", "a"), scores("a", distance=2.5), scores("a", distance=float("nan")), scores(None)]
)
def test_invalid_rows_are_not_written(tmp_path, rows):
    with pytest.raises(SchemaError):
        Store(tmp_path).write(SCORES, rows)
    assert Store(tmp_path).read(SCORES).is_empty()


def test_writers_of_the_same_keys_make_no_duplicates(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: Store(tmp_path).write(SCORES, scores("shared", str(n))), range(8)))
    assert sorted(Store(tmp_path).read(SCORES)["key"]) == [*map(str, range(8)), "shared"]


def test_keys_stay_text_in_a_query(tmp_path):
    store, tricky = Store(tmp_path), "x' OR '1'='1"
    store.write(SCORES, scores("plain"))
    store.write(SCORES, scores(tricky, distance=0.7))
    assert store.fetch(SCORES, [tricky, "plain", tricky], "distance") == [0.7, 0.1, 0.7]


def test_many_commits_leave_few_fragments_and_manifests_and_an_index_on_the_key(tmp_path, monkeypatch):
    monkeypatch.setattr("bootcomp_pipeline.store.store._OLD_VERSIONS", 20)
    store, fragments = Store(tmp_path), []
    for commit in range(150):
        store.write(
            SCORES,
            scores(f"{commit:03}", f"{commit // 2:03}", "shared", distance=commit / 100) if commit else scores("000"),
        )
        fragments.append(store.open(SCORES).stats()["fragment_stats"]["num_fragments"])
    table = store.open(SCORES)
    assert max(fragments) <= 12
    assert len(table.list_versions()) < 150
    assert "key_idx" in table.search().where(col("key") == "007").explain_plan()
    assert sorted(store.read(SCORES)["key"]) == [*(f"{commit:03}" for commit in range(150)), "shared"]
    assert store.fetch(SCORES, ["007", "140", "shared"], "distance") == [0.15, 1.4, 1.49]


def test_a_table_of_many_fragments_opens_without_lancedbs_advice(tmp_path, monkeypatch):
    monkeypatch.delenv("LANCEDB_LOG")
    (store := Store(tmp_path)).write(SCORES, scores("first"))
    for n in range(101):
        store.open(SCORES).add(scores(str(n)).to_dicts())
    read = f"import lancedb; lancedb.connect({str(tmp_path / 'lancedb')!r}).open_table('scores').search().to_arrow()"
    plain, ours = (
        subprocess.run([sys.executable, "-c", first + read], capture_output=True, text=True, check=True).stderr
        for first in ("", "import bootcomp_pipeline; ")
    )
    assert "small fragments" in plain
    assert ours == ""
