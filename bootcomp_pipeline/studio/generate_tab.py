"""The tab that dresses a person."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import gradio as gr
import polars as pl

from bootcomp_models.errors import BootCompError
from bootcomp_models.settings import SAMPLERS
from bootcomp_models.text.categories import PANTS, SHOES, UPPER
from bootcomp_pipeline.assets.eval_set import OUTFITS, EvalSet
from bootcomp_pipeline.inference import generate
from bootcomp_pipeline.inference.outfits_file import NamedOutfit
from bootcomp_pipeline.inference.setup import overridden
from bootcomp_pipeline.lineage.sets import load_set
from bootcomp_pipeline.studio.backend import Backend
from bootcomp_pipeline.studio.widgets import MODELS, gallery, required, showing_errors, upload

_SLOTS = 5
_CONDITIONS = {"person": "Dress this person", "pose": "Copy this pose", "face": "Use this face"}
_AS_TYPED = "Allow categories that the encoder was not trained on"
_EXAMPLES = ("An outfit", "A try-on", "A pose")


def _scale(value: float, label: str) -> gr.Slider:
    return gr.Slider(0, max(12, value), value, step=0.1, label=label)


def _category(choices: list[str], value: str, label: str) -> gr.Dropdown:
    return gr.Dropdown(choices, value=value, label=label, container=False, min_width=130)


def _wearable(backend: Backend, outfits: pl.DataFrame) -> list[dict[str, Any]]:
    """The first few, without the garments of categories that the encoder has not learnt."""
    worn = outfits.explode("references", "categories")
    with suppress(BootCompError):  # there is no encoder yet
        if learnt := backend.setup().categories:
            worn = worn.filter(pl.col("categories").is_in(learnt.names))
    wearable = worn.group_by("key", "prompt", maintain_order=True).agg("references", "categories")
    return wearable.head(len(_EXAMPLES)).to_dicts()


class GenerateTab:
    def __init__(self, backend: Backend) -> None:
        self._backend, settings = backend, backend.project.settings
        known, sampling = [*settings.categories.spellings], settings.composition.sampling
        firsts = [*dict.fromkeys([*(name for name in (UPPER, PANTS, SHOES) if name in known), *known])] * _SLOTS
        self.pictures, self.categories = list[gr.Image](), list[gr.Dropdown]()
        self._options = options = dict[str, gr.Component]()
        with gr.Row():
            with gr.Column(scale=2):
                examples = gr.Row()
                with gr.Row(elem_id="garments"):
                    for slot in range(_SLOTS):
                        with gr.Column(min_width=130):
                            self.pictures.append(upload(f"Garment {slot + 1}"))
                            self.categories.append(_category(known, firsts[slot], f"Category {slot + 1}"))
                placeholder = "If empty, a prompt is written from the categories"
                prompt = options["prompt"] = gr.Textbox(label="Prompt", placeholder=placeholder, max_length=2000)
                with gr.Accordion("Try-on, pose and face", open=False) as more, gr.Row(elem_id="conditions"):
                    self._conditions = {name: upload(label) for name, label in _CONDITIONS.items()}
                with gr.Accordion("Settings", open=False):
                    options["negative_prompt"] = gr.Textbox(label="Negative prompt", max_length=2000)
                    with gr.Row():
                        options["text_scale"] = _scale(sampling.text_scale, "Prompt guidance scale")
                        options["garment_scale"] = _scale(sampling.garment_scale, "Garment guidance scale")
                        options["steps"] = gr.Slider(1, max(100, sampling.steps), sampling.steps, step=1, label="Steps")
                    with gr.Row():
                        options["sampler"] = gr.Dropdown([*SAMPLERS], value=sampling.sampler, label="Sampler")
                        options["as_typed"] = gr.Checkbox(label=_AS_TYPED)
                        options["images"] = gr.Slider(1, 8, 1, step=1, label="Number of pictures")
                        options["seed"] = gr.Number(0, label="Seed", precision=0, minimum=0, maximum=2**53)
                button = gr.Button("Dress", variant="primary", size="lg")
            with gr.Column(scale=1):
                results = gallery("people", "Generated", preview=True, height=520)
        inputs: set[Any] = {*self.pictures, *self.categories, *self._conditions.values(), *options.values()}
        button.click(showing_errors(self._generate), inputs, results, concurrency_id=MODELS)
        person, pose = self._conditions["person"], self._conditions["pose"]
        person.change(lambda path: gr.Accordion(open=True) if path else gr.skip(), person, more, show_progress="hidden")
        with examples:
            self._add_examples(prompt, [person, pose])

    def _generate(self, values: dict[gr.Component, Any]) -> list[str]:
        slots = zip(self.categories, self.pictures, strict=True)
        if not (garments := [(values[name], required(values[file], "")) for name, file in slots if values[file]]):
            raise BootCompError("Add a garment first.")
        conditions = {name: required(values[file], "") for name, file in self._conditions.items() if values[file]}
        options, usual = {name: values[each] for name, each in self._options.items()}, self._backend.setup()
        learnt = usual.categories and replace(usual.categories, override=f"tick '{_AS_TYPED}' in the settings")
        sampling = overridden(usual.sampling, options)
        setup = replace(usual, sampling=sampling, categories=None if options["as_typed"] else learnt)
        prompt, negative = options["prompt"] or None, options["negative_prompt"] or ""
        outfit = NamedOutfit("person", garments, prompt, negative, conditions)
        keys = generate.check_files([outfit], out := self._backend.new_folder(), options["images"], False)
        jobs = [*generate.plan(setup, [outfit], keys, out, options["images"], options["seed"])]
        for why in generate.generate(setup, self._backend.composer(usual), jobs).values():
            raise BootCompError(why)
        return [str(job.path) for job in jobs]

    def _add_examples(self, prompt: gr.Textbox, conditions: list[gr.Image]) -> None:
        """From the eval set and the test photos."""
        store, file_of = self._backend.project.store, self._backend.file_of
        outfits = _wearable(self._backend, load_set(store, OUTFITS, store.head(EvalSet.name) or ""))
        if not (photos := self._backend.test_photos(len(outfits))):
            return
        count, rows = min(_SLOTS, *(len(each["references"]) for each in outfits)), []
        for index, (outfit, photo) in enumerate(zip(outfits, photos, strict=False)):
            garments = [*map(file_of, outfit["references"][:count]), *outfit["categories"][:count]]
            rows.append([*garments, *(photo if index == place else None for place in (1, 2)), outfit["prompt"]])
        inputs = [*self.pictures[:count], *self.categories[:count], *conditions, prompt]
        gr.Examples(rows, inputs, example_labels=[*_EXAMPLES[: len(rows)]], elem_id="outfit-examples")
