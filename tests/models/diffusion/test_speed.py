"""The counts behind the speed figures, and the machinery that only a long job or a full device meets."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from accelerate.state import AcceleratorState
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.speed.__main__ import agreement
from benchmarks.speed.counting import Counter
from bootcomp_models import BootCompError, Composer, Outfit
from bootcomp_models.diffusion.acceleration import compile_blocks, earns_compilation
from bootcomp_models.runtime.batching import Shrinking, overlapped
from bootcomp_models.runtime.loading import pick_device
from tests.pictures import product

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture(scope="module")
def counter():
    return Counter()


@pytest.fixture
def load(tiny):
    return lambda **more: Composer.from_pretrained(
        tiny("sdxl-checkpoint"), tiny("sdxl"), **{"height": 32, "width": 24, "steps": 2, "device": "cpu", **more}
    )


def outfits(*counts):
    return [Outfit([("top", product(f"{n}/{k}")) for k in range(count)], seed=n) for n, count in enumerate(counts)]


def apart(first, second):
    return np.abs(np.array(first, dtype=int) - np.array(second, dtype=int)).max()


@pytest.mark.parametrize(
    ("count", "least"),
    [
        (lambda counter: counter.decomposing(), 45.9),
        (lambda counter: counter.composing(3), 282.3),
        (lambda counter: counter.composing(5), 301.0),
        (lambda counter: counter.composing(3, steps=30, text_scale=4.0), 257.7),
        (lambda counter: counter.training(0), 6.5),
        (lambda counter: counter.training(3), 29.9),
        (lambda counter: counter.baseline_decomposing(), 90.9),
        (lambda counter: counter.baseline_composing(3), 562.4),
    ],
)
def test_operations_at_sdxl_size_are_within_two_per_cent_of_the_reference_counts(counter, count, least):
    assert sum(weight.numel() for weight in counter.unet.parameters()) == 2_567_463_684
    assert count(counter) == pytest.approx(least, rel=0.02)


def test_the_baseline_computes_what_the_product_does():
    try:
        assert max(agreement(pick_device()).values()) < 1e-3
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)


def test_only_a_long_job_on_a_gpu_is_compiled(counter):
    one_picture = 50 * 2 * 96 * 72
    assert not earns_compilation(counter.unet, torch.device("cuda"), 100 * one_picture)
    assert earns_compilation(counter.unet, torch.device("cuda"), 1000 * one_picture)
    assert not earns_compilation(counter.unet, torch.device("cpu"), 1000 * one_picture)


def test_a_new_garment_count_compiles_nothing(load):
    composer, graphs = load(), []
    want = composer(outfits(2))
    compile_blocks(
        composer.generator.unet, composer.generator.repeated_blocks, lambda graph, _: graphs.append(graph) or graph
    )
    try:
        assert apart(composer(outfits(2)), want) <= 1
        compiled = len(graphs)
        for count in (1, 3, 5):
            composer(outfits(count))
    finally:
        torch.compiler.reset()
    assert len(graphs) == compiled > 0


def test_running_out_of_memory_shrinks_the_batch(load):
    composer, sizes = load(), []
    want = composer(outfits(1, 2, 3, 1, 2))

    def allocate(_, arguments):
        sizes.append(len(arguments[0]) // 3)  # guidance branches
        if sizes[-1] > room:
            raise torch.OutOfMemoryError

    composer.generator.register_forward_pre_hook(allocate)
    room = 2
    assert apart(composer(outfits(1, 2, 3, 1, 2)), want) <= 1
    assert sizes == [5, 2, 2, 2, 2, 1, 1]
    room = 0
    with pytest.raises(BootCompError, match="single picture"):
        composer(outfits(1, 2))


@given(st.lists(st.integers(), max_size=30), st.integers(1, 9))
def test_shrinking_and_overlapping_keep_every_item_in_order(items, room):
    def work(batch):
        if len(batch) > room:
            raise torch.OutOfMemoryError
        return batch

    assert Shrinking()(work, items) == items == [*overlapped(lambda item: item, items, torch.device("cuda"))]


def test_two_batches_really_are_under_way_at_once():
    meeting = threading.Barrier(2, timeout=10)
    assert [*overlapped(lambda n: n and meeting.wait() * 0 + n, range(5), torch.device("cuda"))] == [0, 1, 2, 3, 4]


def test_compiled_blocks_keep_their_settings_in_another_thread(load):
    def no_compiler(*_):
        raise RuntimeError("there is no C compiler")

    composer = load()
    want = composer(outfits(1))
    compile_blocks(composer.generator.unet, composer.generator.repeated_blocks, no_compiler)
    try:
        with ThreadPoolExecutor() as pool:
            assert apart(pool.submit(composer, outfits(1)).result(), want) == 0
    finally:
        torch.compiler.reset()


@needs_gpu
@pytest.mark.parametrize("compiled", [False, True])
def test_a_gpu_draws_what_the_cpu_does_from_a_graph(load, compiled, caplog):
    composer, want = load(device="cuda", dtype=torch.float32, offload=True), load()
    composer.sampling = want.sampling = replace(want.sampling, steps=12)
    composer.expect(1, compiled)
    assert apart(composer(outfits(1, 3)), want(outfits(1, 3))) <= 3
    assert "without a CUDA graph" not in caplog.text
    assert next(composer.encoder.parameters()).is_cpu
