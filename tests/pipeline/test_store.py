from concurrent.futures import ThreadPoolExecutor

import pytest
from pandera.errors import SchemaError

from bootcomp_pipeline.store.store import Store, frame
from bootcomp_pipeline.store.tables import SCORES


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
