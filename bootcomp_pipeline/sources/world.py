"""The drawn world as a source: a catalogue of photos, some with one product photo, just as a retailer would have."""

import csv
from pathlib import Path
from random import Random

from bootcomp_models.files.atomic import written_aside
from bootcomp_models.keys import key_of
from bootcomp_models.text.categories import BAG, DRESS, HAT, PANTS, SCARF, SHOES, SKIRT, UPPER
from bootcomp_models.world.cast import Person, resident
from bootcomp_models.world.drawing import draw_person, draw_product
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.project.settings import World

_VERSION = 1
# How likely each garment of a photo is to be the one on sale. As in the paper's pairs, there are no sunglasses.
_ON_SALE = {UPPER: 1, PANTS: 1.2, SKIRT: 2, DRESS: 2.5, SHOES: 1, HAT: 2.5, BAG: 2.5, SCARF: 2.5}


def truth_of(photo_path: str) -> Person:
    """For measuring only: no stage may call this."""
    return resident(Path(photo_path).stem)


def world_catalogue(project: Project) -> Path:
    """Draws the world the first time."""
    world = project.settings.world
    assert world is not None
    folder = project.data / "world" / key_of(_VERSION, world.model_dump())[:12]
    with project.store.lock("world"):
        if not folder.exists():
            with written_aside(folder) as aside:
                _draw(aside, world)
    return folder / "catalogue.csv"


def _draw(folder: Path, world: World) -> None:
    for kind in ("people", "products"):
        (folder / kind).mkdir(parents=True)
    with (folder / "catalogue.csv").open("w", newline="", encoding="utf-8") as file:
        catalogue = csv.writer(file)
        catalogue.writerow(["person", "garment", "category", "caption", "split"])
        for split, count in ("train", world.photos), ("test", world.test_photos):
            for index in range(count):
                name = f"{split}-{index:05}"
                person, rng = resident(name), Random(f"on sale/{name}")
                draw_person(person).image.save(folder / (photo := f"people/{name}.png"))
                product = category = ""
                if rng.random() < world.paired_share:
                    (garment,) = rng.choices(person.outfit, [_ON_SALE.get(each.category, 0) for each in person.outfit])
                    draw_product(garment).image.save(folder / (product := f"products/{name}.png"))
                    category = garment.category
                catalogue.writerow([photo, product, category, person.caption, split])
