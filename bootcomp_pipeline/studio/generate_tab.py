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
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.studio.backend import Backend
from bootcomp_pipeline.studio.widgets import MODELS, gallery, required, showing_errors, upload

_SLOTS = 5
_CONDITIONS = {"person": "Try on this person", "pose": "Take this pose", "face": "Use this face"}
_AS_TYPED = "Allow categories that the encoder has not learnt"
_EXAMPLES = ("An outfit", "A try-on", "A pose")


def _scale(value: float, label: str) -> gr.Slider:
    return gr.Slider(0, max(12, value), value, step=0.1, label=label)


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
        with gr.Row():
            with gr.Column(scale=2):
                examples = gr.Row()
                with gr.Row(elem_id="garments"):
                    for slot in range(_SLOTS):
                        with gr.Column(min_width=130):
                            self.pictures.append(upload(f"Garment {slot + 1}"))
                            self.categories.append(
                                gr.Dropdown(
                                    known,
                                    value=firsts[slot],
                                    label=f"Category {slot + 1}",
                                    container=False,
                                    min_width=130,
                                )
                            )
                prompt = gr.Textbox(
                    label="Prompt", placeholder="By default, a model wearing these categories", max_length=2000
                )
                with gr.Accordion("Try-on, pose and face", open=False) as more, gr.Row(elem_id="conditions"):
                    conditions = [*map(upload, _CONDITIONS.values())]
                with gr.Accordion("Settings", open=False):
                    negative = gr.Textbox(label="Negative prompt", max_length=2000)
                    with gr.Row():
                        self._settings: dict[str, gr.Component] = {
                            "text_scale": _scale(sampling.text_scale, "Follow the prompt"),
                            "garment_scale": _scale(sampling.garment_scale, "Follow the garments"),
                            "steps": gr.Slider(1, max(100, sampling.steps), sampling.steps, step=1, label="Steps"),
                        }
                    with gr.Row():
                        self._settings["sampler"] = gr.Dropdown([*SAMPLERS], value=sampling.sampler, label="Sampler")
                        self._settings["as_typed"] = gr.Checkbox(label=_AS_TYPED)
                        images, seed = (
                            gr.Slider(1, 8, 1, step=1, label="Pictures"),
                            gr.Number(0, label="Seed", precision=0, minimum=0, maximum=2**53),
                        )
                button = gr.Button("Dress", variant="primary", size="lg")
            with gr.Column(scale=1):
                results = gallery("people", "Generated", preview=True, height=520)
        inputs = [
            prompt,
            negative,
            images,
            seed,
            *self.pictures,
            *self.categories,
            *conditions,
            *self._settings.values(),
        ]
        button.click(showing_errors(self._generate), inputs, results, concurrency_id=MODELS)
        conditions[0].change(
            lambda path: gr.Accordion(open=True) if path else gr.skip(), conditions[0], more, show_progress="hidden"
        )
        with examples:
            self._add_examples(prompt, conditions[:2])

    def _generate(self, prompt: str, negative: str, images: int, seed: int | None, *rest: Any) -> list[str]:
        pictures, categories, rest = rest[:_SLOTS], rest[_SLOTS : 2 * _SLOTS], rest[2 * _SLOTS :]
        if not (
            garments := [(name, required(path, "")) for name, path in zip(categories, pictures, strict=True) if path]
        ):
            raise BootCompError("Add a garment first.")
        conditions = {name: required(path, "") for name, path in zip(_CONDITIONS, rest, strict=False) if path}
        backend, options = self._backend, dict(zip(self._settings, rest[len(_CONDITIONS) :], strict=True))
        usual = backend.setup()
        learnt = usual.categories and replace(usual.categories, override=f"tick '{_AS_TYPED}' in the settings")
        setup = replace(
            usual, sampling=overridden(usual.sampling, options), categories=None if options["as_typed"] else learnt
        )
        outfits, out = (
            [NamedOutfit("person", garments, prompt or None, negative or "", conditions)],
            backend.new_folder(),
        )
        jobs = [*generate.plan(setup, outfits, generate.check_files(outfits, out, images, False), out, images, seed)]
        for why in generate.generate(setup, backend.composer(usual), jobs).values():
            raise BootCompError(why)
        return [str(job.path) for job in jobs]

    def _add_examples(self, prompt: gr.Textbox, conditions: list[gr.Image]) -> None:
        """From the eval set and the test photos."""
        store, file_of = self._backend.project.store, self._backend.file_of
        outfits = _wearable(self._backend, load_set(store, OUTFITS, store.head(EvalSet.name) or ""))
        photos = store.read(tables.PHOTOS).filter(split=tables.TEST).sort("key").head(len(_EXAMPLES)).to_dicts()
        if not (outfits and photos):
            return
        count, rows = min(_SLOTS, *(len(each["references"]) for each in outfits)), []
        for index, (outfit, photo) in enumerate(zip(outfits, photos, strict=False)):
            people = [file_of(photo["key"]) if index == place else None for place in (1, 2)]
            rows.append(
                [*map(file_of, outfit["references"][:count]), *outfit["categories"][:count], *people, outfit["prompt"]]
            )
        gr.Examples(
            rows,
            [*self.pictures[:count], *self.categories[:count], *conditions, prompt],
            example_labels=[*_EXAMPLES[: len(rows)]],
            elem_id="outfit-examples",
        )
