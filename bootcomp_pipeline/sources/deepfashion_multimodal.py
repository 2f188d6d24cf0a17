"""DeepFashion-MultiModal: `images/`, `segm/NAME_segm.png` for some of them, and `captions.json`."""

import json
import re
from collections.abc import Iterator

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.sources.deepfashion_inshop import item_group, shows_a_person
from bootcomp_pipeline.sources.folders import Folder, stem_of
from bootcomp_pipeline.sources.listing import Entry, Item
from bootcomp_pipeline.sources.schemes import MULTIMODAL
from bootcomp_pipeline.text_files import read_text

NAME = "DeepFashion-MultiModal"


def recognises(folder: Folder) -> bool:
    return bool(folder.folder("images") and (folder.folder("segm") or folder.file("captions.json")))


def _captions(folder: Folder) -> dict[str, str]:
    if not (path := folder.file("captions.json")):
        return {}
    try:
        return {name: text.strip() for name, text in json.loads(read_text(path)).items()}
    except (ValueError, AttributeError) as error:
        raise BootCompError(f"{path} must be a JSON object from file names to captions: {error}.") from None


def read(folder: Folder) -> Iterator[Item]:
    images, maps, captions = folder.folder("images"), folder.folder("segm"), _captions(folder)
    assert images
    for name in filter(shows_a_person, images.pictures):
        item = re.search(r"id_\d+", name)
        yield Entry(
            photo=images.location(name),
            labels=maps.by_stem.get(f"{stem_of(name).lower()}_segm") if maps else None,
            scheme=MULTIMODAL,
            caption=captions.get(name) or None,
            group=item_group(item[0]) if item else None,
        )
