from concurrent.futures import ThreadPoolExecutor, wait

import dagster as dg
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from bootcomp_models.errors import BootCompError
from bootcomp_models.keys import file_key
from bootcomp_models.training.encoding_files import encoding_file
from bootcomp_pipeline.assets.captions import Captions
from bootcomp_pipeline.assets.decomposed_garments import GARMENTS
from bootcomp_pipeline.assets.dreamsim_scores import SCORES
from bootcomp_pipeline.assets.human_photos import HumanPhotos
from bootcomp_pipeline.assets.parsed_segments import SEGMENTS
from bootcomp_pipeline.assets.single_pair_corpus import PAIRS, PRODUCTS
from bootcomp_pipeline.corpus.tombstones import alike
from bootcomp_pipeline.maintenance.exclusive import exclusive_access
from bootcomp_pipeline.orchestration.definitions import definitions_for, run_request
from bootcomp_pipeline.orchestration.instance import QUIET
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.sources.adding import create_project
from bootcomp_pipeline.store import tables
from tests.pictures import person, put
from tests.shops import Shop, workers_in_process

DERIVED = (tables.PHOTOS, PAIRS, SEGMENTS, GARMENTS, SCORES, Captions.table)


def whole(shop, table):
    return shop.project.store.read(table, list(table.columns)).sort("key")


def everything_on_disk(shop):
    return [path.read_bytes() for path in shop.root.rglob("*") if path.is_file() and "source" not in path.parts]


def its_rows(table, photo):
    return pl.col("photo" if "photo" in table.columns else "input" if "input" in table.columns else "key") == photo


def test_forget_leaves_none_of_the_derived_bytes_and_every_other_row(shop):
    library, project = shop.library, shop.project
    photo = library.filtered()["photo"][0]  # the first, so TensorBoard's samples show it
    file = library.photos().filter(key=photo)["path"][0]
    before = {table.name: whole(shop, table) for table in DERIVED}
    segments, garments = (before[name].filter(photo=photo) for name in ("segments", "garments"))
    (encodings,) = project.encodings.iterdir()
    latents = [load_file(encoding_file(encodings, "picture", key))["latents"] for key in (photo, *garments["key"])]
    board = project.tensorboard_folder("comp", encoder := project.store.head("composition_encoder"))
    report = project.report_page(project.store.head("eval_report", "1"))
    derived = [
        *(image[-300:-20] for image in (*segments["image"], *garments["image"])),
        *(each.numpy().tobytes()[:200] for each in latents),
        EventAccumulator(str(board)).Reload().Images("samples")[0].encoded_image_string[-300:],
        report.read_bytes()[-9000:],
        before["captions"].filter(input=photo)["caption"][0].encode(),
        *(vector.tobytes() for vector in garments["embedding"].to_numpy()),
    ]

    def found():
        files = everything_on_disk(shop)
        return [any(piece in data for data in files) for piece in derived]

    assert "Go ahead?" in shop.command("forget", file, input="n\n")
    assert all(found())
    said = shop.command("forget", file, input="y\n")
    assert f"encoder {encoder}" in said
    assert f"{len(garments)} rows of garments" in said
    assert not any(found())
    for table in DERIVED:
        assert whole(shop, table).equals(before[table.name].filter(~its_rows(table, photo))), table.name
    assert len(EventAccumulator(str(board)).Reload().Scalars("loss")) == 2
    assert photo in shop.library.trace(encoder)["made from"]["photos"]

    assert Image.open(file).size == (96, 128)  # the source file is left alone
    put(shop.root / "source/copy.jpg", Image.open(file).resize((300, 400)), quality=90)
    with (shop.root / "source/list.csv").open("a") as catalogue:
        catalogue.write("copy.jpg,,,The same again.,train\n")
    assert "human_photos" not in shop.run()
    assert (len(shop.library.photos()), len(shop.library.filtered())) == (7, 5)
    assert "Forgotten" in shop.command("forget", photo[:8], "--yes")


def test_forget_refuses_a_stranger_and_a_busy_project(shop):
    with pytest.raises(BootCompError, match="not one of this project's photos"):
        shop.command("forget", put(shop.root / "stranger.png", person("stranger")), "--yes")
    with shop.project.store.lock("run"), pytest.raises(BootCompError, match="Another `bootcomp` command"):
        shop.command("forget", shop.photo("p0"), "--yes")
    assert len(shop.library.photos()) == 8


@pytest.mark.long
def test_prune_frees_what_is_superseded_and_nothing_that_is_in_use(shop):
    assert shop.command("prune", "--yes").splitlines()[1].startswith("  2 states to train on from")
    assert "Nothing to delete" in shop.command("prune")
    old = shop.library.garments()["key"]
    shop.set("decomposition.training.seed=1")
    shop.run("dreamsim_scores")
    said = shop.command("prune", "--yes")
    assert "1 models" in said  # the old decomposer; the encoder is still the project's, and so are its garments
    assert {*shop.library.filtered()["garments"].explode()} <= {*whole(shop, GARMENTS)["key"]}

    shop.run()
    current = shop.library.garments().sort("key")
    shop.command("prune", input="n\n")
    assert len(list((shop.project.data / "models").iterdir())) == 3
    shop.command("prune", input="y\n")
    assert whole(shop, GARMENTS)["key"].to_list() == current["key"].to_list()
    assert not {*old} & {*whole(shop, SCORES)["input"]}
    assert [len(list((shop.project.data / name).iterdir())) for name in ("models", "reports")] == [2, 2]
    assert shop.run() == {}


def test_several_photos_are_forgotten_in_one_call_by_path_key_or_an_outside_copy(shop, tmp_path):
    keys = [shop.library.trace(shop.photo(f"p{n}"))["made from"]["key"] for n in range(3)]
    copy = put(tmp_path / "copy.jpg", Image.open(shop.photo("p2")).resize((300, 400)), quality=90)
    before = {*shop.library.photos()["key"]}
    shop.command("forget", shop.photo("p0"), keys[0], keys[1][:8], copy, "--yes")
    shop.run("parsed_segments")
    assert {*shop.library.photos()["key"]} == {*whole(shop, SEGMENTS)["photo"]} == before - {*keys}


@given(*[st.lists(st.lists(st.sampled_from([0, 6, 7, 255]), min_size=3, max_size=3).map(bytes), max_size=30)] * 2)
def test_signatures_are_alike_within_six_levels(signatures, probes):
    assert alike(dict(enumerate(signatures)), probes) == [
        {n for n, each in enumerate(signatures) if all(abs(a - b) <= 6 for a, b in zip(each, probe, strict=True))}
        for probe in probes
    ]


def test_nothing_that_bootcomp_did_not_write_is_deleted(shop):
    data, old = shop.project.data, shop.project.store.head("composition_encoder")
    report = shop.project.report_page(shop.project.store.head("eval_report", "1")).parent
    names = [
        "reports/q3.pdf",
        "reports/2024/sales.json",
        "tasks/todo.txt",
        "tasks/bootcomp-todolist/a.txt",
        ".partial-notes",
    ]
    names += ["models/mine/comp/SHA256SUMS", "training/mine/step-1/SHA256SUMS", f"models/{old}/notes.txt"]
    mine = [put(data / name, "0  gone") for name in (*names, report / "notes.json")]
    shop.set("composition.training.seed=1")
    shop.run()
    assert "did not write" in shop.command("prune", "--yes")
    shop.command("verify", "--repair", "--yes")
    shop.command("forget", shop.photo("p0"), "--yes")
    assert [path.read_text() for path in mine] == ["0  gone"] * len(mine)
    assert [*report.iterdir()] == [report / "notes.json"]  # the forgotten photo's pictures go all the same


@pytest.mark.parametrize("name", ["lancedb/photos.lance/data", "format.json"])
def test_a_folder_whose_data_has_our_names_is_refused(tmp_path, name):
    put(tmp_path / "data" / name, "[]")
    with pytest.raises(BootCompError, match="Use another folder"):
        create_project(tmp_path, "smoke", [], [])
    assert not (tmp_path / "bootcomp.toml").exists()


def test_a_photos_segments_are_pruned_together_or_not_at_all(shop):
    shop.set("decomposition.training.seed=1")
    shop.run("dreamsim_scores")
    for asset, tau in ("trained_encoder", "1"), ("composition_encoder", None), ("filtered_multi_garment_set", "1"):
        shop.project.store.set_head(asset, tau, None)  # as before any encoder: only the decomposer holds segments
    before = shop.library.segments().sort("key")
    shop.set("corpus.least_area=0.002")
    shop.run("parsed_segments")
    shop.command("prune", "--yes")
    shop.set("corpus.least_area=0.0005")
    shop.run("parsed_segments")
    assert shop.library.segments().sort("key").equals(before)


def test_prune_works_at_any_point_of_a_first_run(tmp_path, tiny):
    shop = Shop.create(tmp_path, tiny)
    assert "Nothing to delete" in shop.command("prune", "--yes")
    with workers_in_process():
        segments = shop.run("parsed_segments")["parsed_segments"]
        shop.set("corpus.least_area=0.002")
        shop.run("parsed_segments")
    assert f"{segments} rows of segments" in shop.command("prune", "--yes")


def test_a_run_that_starts_just_after_a_deletion_waits_for_it(shop):
    shop.add("new")
    job, tags = (
        definitions_for(shop.project).resolve_implicit_global_asset_job_def(),
        run_request(HumanPhotos(Weights(shop.project)), 3).tags,
    )
    with ThreadPoolExecutor() as pool:
        with exclusive_access(shop.project):  # a sensor has asked for the run, which does not exist yet
            run = pool.submit(job.execute_in_process, QUIET, asset_selection=[dg.AssetKey("human_photos")], tags=tags)
            assert not wait([run], 5).done
            assert len(shop.library.photos()) == 8
        assert run.result().success
    assert len(shop.library.photos()) == 9


@pytest.mark.parametrize("product", ["p0.png", "copy.jpg"])
def test_a_forgotten_photo_is_forgotten_as_a_product_too(shop, product):
    put(shop.root / "source/copy.jpg", person("p0").resize((192, 256)), quality=92)
    with (shop.root / "source/list.csv").open("a") as catalogue:
        catalogue.write(f"p1.png,{product},shoes,,train\n")
    shop.run("decomposition_model")
    key = file_key(shop.root / "source" / product)
    assert key in whole(shop, PRODUCTS)["input"]
    shop.command("forget", shop.photo("p0"), "--yes")
    for _ in range(2):
        assert key not in {*whole(shop, PRODUCTS)["input"], *shop.library.pairs()["product"]}
        assert not any(encoding_file(each, "picture", key).exists() for each in shop.project.encodings.iterdir())
        shop.run("decomposition_model")
    assert len(shop.library.photos()) == 7
