"""Measures try-on, a change of text and pose against the drawn world's truth, and draws the README's gallery.

python benchmarks/demo_applications.py [CHECKPOINT] [--people N] [--gallery docs/gallery.png]
"""

from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image

from bootcomp_models import Composer, Outfit, Parser
from bootcomp_models.files.sheets import captioned, contact_sheet
from bootcomp_models.text.categories import ATR, PANTS, SHOES, SKIRT, SUNGLASSES, UPPER
from bootcomp_models.world.cast import BACKDROPS, Garment, Person, random_garment, random_person
from bootcomp_models.world.drawing import draw_person, draw_product
from bootcomp_models.world.joints import pose_map_of
from bootcomp_models.world.likeness import look_of, picks_out

Figures = dict[str, float]


def products(garments: Sequence[Garment]) -> list[tuple[str, Image.Image]]:
    return [(each.category, draw_product(each).image) for each in garments if each.category != SUNGLASSES]


def outfit_of(person: Person, seed: int, **more: Image.Image) -> Outfit:
    return Outfit(products(person.outfit), person.caption, seed, **more)


class Trial:
    def __init__(self, checkpoint: Path, count: int) -> None:
        self.composer, self.parser = Composer.from_pretrained(checkpoint, "builtin:backbone"), Parser("builtin:parser")
        self.people = [random_person(Random(f"applications/{index}")) for index in range(count)]

    def worn_share(self, pictures: Sequence[Image.Image], outfits: Sequence[Sequence[Garment]]) -> float:
        hits = [
            picks_out(look_of(picture, np.isin(labels, ATR[garment.category])), garment)
            for picture, labels, outfit in zip(pictures, self.parser(pictures), outfits, strict=True)
            for garment in outfit
            if garment.category != SUNGLASSES
        ]
        return float(np.mean(hits))

    def pose_map(self, photo: Image.Image) -> Image.Image:
        return self.composer.adapters.draw_pose(self.composer.person_finder.keypoints(photo, photo.size), photo.size)

    def try_on(self) -> tuple[Figures, list[Image.Image]]:
        """Each person gets one new garment, in place of their top, their bottom or their shoes."""
        photos, new = [draw_person(person).image for person in self.people], []
        for index, person in enumerate(self.people):
            choices = [each.category for each in person.outfit if each.category in (UPPER, PANTS, SKIRT, SHOES)]
            new.append([random_garment(Random(index), choices[index % len(choices)])])
        drawn = self.composer([Outfit(products(each), seed=n, person=photos[n]) for n, each in enumerate(new)])
        rest = [
            [each for each in person.outfit if each.category != one.category]
            for person, (one,) in zip(self.people, new, strict=True)
        ]
        figures = {
            "try-on: the new garment, before": self.worn_share(photos, new),
            "try-on: the new garment, after": self.worn_share(drawn, new),
            "try-on: the other garments, before": self.worn_share(photos, rest),
            "try-on: the other garments, after": self.worn_share(drawn, rest),
        }
        shown = [(("photo", photos[n]), ("garment", products(new[n])[0][1]), ("tried on", drawn[n])) for n in range(3)]
        return figures, [captioned(picture, caption) for row in shown for caption, picture in row]

    def text(self) -> tuple[Figures, list[Image.Image]]:
        def nearest(picture: Image.Image) -> str:
            colour = np.median(np.asarray(picture)[:24, [*range(10), *range(-10, 0)]], axis=(0, 1))
            return min(BACKDROPS, key=lambda name: np.abs(colour - BACKDROPS[name]).sum())

        asked = [outfit_of(person, seed) for seed, person in enumerate(self.people)]
        drawn, plain = self.composer(asked), self.composer([replace(each, prompt=None) for each in asked])
        figures = {
            f"text: the backdrop, {name}": float(
                np.mean([nearest(a) == b.backdrop for a, b in zip(pictures, self.people, strict=True)])
            )
            for name, pictures in (("not named", plain), ("named", drawn))
        }
        first = self.people[1]
        row = self.composer([outfit_of(replace(first, backdrop=name), 1) for name in BACKDROPS])
        return figures, [
            *(captioned(each, name) for name, each in products(first.outfit)[:3]),
            *map(captioned, row, BACKDROPS, strict=False),
        ]

    def pose(self) -> tuple[Figures, list[Image.Image]]:
        """The overlap of the generated silhouette with the true one of that outfit in the pose that was asked for."""
        models = [random_person(Random(f"model/{index}")) for index in range(len(self.people))]
        wanted = [
            draw_person(replace(a, pose=b.pose, build=b.build)).labels > 0
            for a, b in zip(self.people, models, strict=True)
        ]
        ways = {
            "none": [{}] * len(models),
            "from a map": [{"pose_map": pose_map_of(each)} for each in models],
            "from a photo": [{"pose": draw_person(each).image} for each in models],
        }
        figures, drawn = {}, {}
        for name, conditions in ways.items():
            drawn[name] = self.composer([outfit_of(person, n, **conditions[n]) for n, person in enumerate(self.people)])
            found = np.array(self.parser(drawn[name])) > 0
            figures[f"pose: silhouette IoU, {name}"] = float(
                ((found & wanted).sum((1, 2)) / (found | wanted).sum((1, 2))).mean()
            )
            figures[f"pose: garments, {name}"] = self.worn_share(drawn[name], [person.outfit for person in self.people])
        shown = [
            (
                ("pose", draw_person(models[n]).image),
                ("its map", self.pose_map(draw_person(models[n]).image)),
                ("posed", drawn["from a photo"][n]),
            )
            for n in range(3)
        ]
        return figures, [captioned(picture, caption) for row in shown for caption, picture in row]


def measure(checkpoint: Path, people: int) -> tuple[Figures, Image.Image]:
    trial = Trial(checkpoint, people)
    figures, rows = zip(trial.text(), trial.try_on(), trial.pose(), strict=True)
    return {name: value for each in figures for name, value in each.items()}, contact_sheet(rows)


def main() -> None:
    command = ArgumentParser(description=__doc__)
    command.add_argument("checkpoint", type=Path, nargs="?", default=Path("data/checkpoint"))
    command.add_argument("--people", type=int, default=60)
    command.add_argument("--gallery", type=Path)
    options = command.parse_args()
    figures, gallery = measure(options.checkpoint, options.people)
    print(*(f"{name:<40}{value:.3f}" for name, value in figures.items()), sep="\n")
    if options.gallery:
        gallery.save(options.gallery)


if __name__ == "__main__":
    main()
