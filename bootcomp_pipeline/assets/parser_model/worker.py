"""Trains the parser."""

import numpy as np
import torch
from PIL import Image
from transformers import AutoModel

from bootcomp_models.files.checkpoint import PARSER
from bootcomp_models.files.hub import Model
from bootcomp_models.files.label_maps import load_oriented, turned_to_match
from bootcomp_models.perception.main_person import for_parsing
from bootcomp_models.perception.parser.network import ParserNetwork
from bootcomp_models.runtime.loading import load_weights
from bootcomp_models.settings import ParserTraining
from bootcomp_models.training.parser import Labelled, train_parser
from bootcomp_models.training.ranks import start_accelerator
from bootcomp_pipeline.assets.parser_model.labels import LabelSets
from bootcomp_pipeline.corpus.fingerprints import MASK, load_labels
from bootcomp_pipeline.lineage.task import Task
from bootcomp_pipeline.project.locations import source_bytes
from bootcomp_pipeline.project.weights import Weights
from bootcomp_pipeline.workers.worker import Row


def labelled(row: Row, sets: LabelSets) -> Labelled:
    """A mask lies on top of the label map, and nothing outside it is of its category."""
    original, orientation = load_oriented(source_bytes(row["path"], row["key"]))
    photo, files = for_parsing(original), sorted(row["labels"], key=lambda file: not file["scheme"])
    masked, regions = {file["category"] for file in files}, np.zeros(photo.size[::-1], np.int32)
    allowed = [each - masked or {*sets.labels} for each in sets.of_scheme(files[0]["scheme"])]
    for file in files:
        values = load_labels(source_bytes(file["path"], file["key"]), file["scheme"] or MASK)
        fitted = np.asarray(turned_to_match(values, original, orientation).resize(photo.size, Image.Resampling.NEAREST))
        if file["scheme"]:
            regions[:] = fitted
        else:
            regions[fitted > 0] = len(allowed)
            allowed.append({file["category"]} & {*sets.labels} or {*sets.labels})
    matrix = np.array([[label in each for label in sets.labels] for each in allowed])
    distinct, first, places = np.unique(matrix, axis=0, return_index=True, return_inverse=True)
    order = first.argsort()  # so that they fit in a byte, with region 0 still first
    return Labelled(photo, Image.fromarray(order.argsort()[places][regions].astype(np.uint8)), distinct[order])


def new_parser(model: Model, labels: list[str], training: ParserTraining, device: torch.device) -> ParserNetwork:
    backbone = load_weights(AutoModel, model, "", device, torch.float32)
    if backbone.config.model_type != "dinov2":
        raise model.error("it is not a DINOv2 model")
    torch.manual_seed(training.seed)
    return ParserNetwork(backbone, labels, training.height, training.width).to(device)


def run(task: Task) -> dict[str, int]:
    project, key, accelerator = task.project, task.arguments["key"], start_accelerator()
    rows, training = {row["key"]: row for row in task.inputs.to_dicts()}, project.settings.parser_training
    taught, held_out = ([key for key, row in rows.items() if row["held_out"] is each] for each in (False, True))
    sets = LabelSets(project.settings.categories, [rows[key]["labels"] for key in taught])
    network = new_parser(Weights(project).model("models.parser_backbone"), sets.labels, training, accelerator.device)
    folders = project.progress_folder(key), project.model_folder(key) / PARSER
    steps = train_parser(
        accelerator, network, taught, held_out, lambda each: labelled(rows[each], sets), training, *folders
    )
    return {"steps": steps}
