import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from bootcomp_pipeline.assets.eval_set import choose_outfits
from bootcomp_pipeline.assets.filtered_multi_garment_set import judge

distances = st.none() | st.sampled_from([0.0, 0.2, 0.4, 0.4 - 1e-12, 1.0, 1.7])


@given(st.lists(st.lists(distances, min_size=1, max_size=4), min_size=1, max_size=8), st.sampled_from([0.2, 0.4, 1.0]))
def test_a_photo_is_kept_when_every_garment_is_strictly_nearer_than_tau(photos, tau):
    rows = [
        (str(n), str(k), f"s{n}{k}", f"g{n}{k}", each) for n, photo in enumerate(photos) for k, each in enumerate(photo)
    ]
    schema = {**dict.fromkeys(["photo", "category", "segment", "garment"], pl.String), "distance": pl.Float64}
    judged = judge(pl.DataFrame(rows[::-1], schema, orient="row"), tau)
    assert judged["kept"].to_list() == [None not in photo and (tau == 1 or max(photo) < tau) for photo in photos]
    assert judged["references"].to_list() == [[f"g{n}{k}" for k in range(len(photo))] for n, photo in enumerate(photos)]


@given(st.lists(st.integers(1, 5), min_size=1, max_size=3), st.integers(1, 40), st.integers(0, 9))
def test_eval_outfits_are_distinct_and_use_every_product_before_repeating_one(sizes, most, seed):
    racks = {str(slot): [(f"{slot}.{n}", str(slot)) for n in range(size)] for slot, size in enumerate(sizes)}
    outfits = choose_outfits(racks, most, seed)
    assert len(set(outfits)) == len(outfits) == min(most, pl.Series(sizes).product())
    for slot, size in enumerate(sizes):
        assert {outfit[slot] for outfit in outfits} <= set(racks[str(slot)])
        assert len({outfit[slot] for outfit in outfits}) == min(size, most)
    assert outfits == choose_outfits({slot: rack[::-1] for slot, rack in racks.items()}, most, seed)
