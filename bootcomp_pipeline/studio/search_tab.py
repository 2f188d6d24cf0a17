"""The tab that finds garments, and sends one to be worn."""

from typing import Any

import gradio as gr

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.assets.single_pair_corpus import PAIRS
from bootcomp_pipeline.studio.backend import Backend
from bootcomp_pipeline.studio.generate_tab import GenerateTab
from bootcomp_pipeline.studio.widgets import MODELS, gallery, required, showing_errors, upload

_HITS, _EXAMPLES = 12, 6
_ANY = "any"

Hit = dict[str, Any]


def add_search_tab(backend: Backend, generate_tab: GenerateTab, tabs: gr.Tabs) -> None:
    def search(path: str | None, kind: str, category: str) -> tuple[list[tuple[str, str]], list[Hit], None]:
        filters = {"kind": kind, "category": None if category == _ANY else category}
        if not (hits := backend.library.search(required(path, "a picture"), limit=_HITS, **filters).to_dicts()):
            raise BootCompError("No garment matches.")
        names = (hit.get("sku") or hit["category"] for hit in hits)
        shown = [
            (backend.file_of(h["key"]), f"{name}, {h['similarity']:.2f}") for h, name in zip(hits, names, strict=True)
        ]
        return shown, hits, None

    def choose(event: gr.SelectData) -> int:
        return event.index

    def wear(values: dict[Any, Any]) -> dict[Any, Any]:
        """It takes the slot of its category, or else the first empty one."""
        if (index := values[chosen]) is None or not 0 <= index < len(values[hits]):
            raise BootCompError("Run a search and click one of the results first.")
        hit, pairs = values[hits][index], zip(generate_tab.pictures, generate_tab.categories, strict=True)
        picture, category = min(pairs, key=lambda slot: (values[slot[1]] != hit["category"], bool(values[slot[0]])))
        return {picture: backend.file_of(hit["key"]), category: hit["category"], tabs: gr.Tabs(selected="dress")}

    hits, chosen, slots = gr.State([]), gr.State(None), [*generate_tab.pictures, *generate_tab.categories]
    with gr.Row():
        with gr.Column(scale=1, elem_id="query"):
            query = upload("Find garments like this", height=280)
            kind = gr.Radio(["all", "generated", "real"], value="all", label="Kind of garment")
            category = gr.Dropdown([_ANY, *backend.project.settings.categories.spellings], label="Category")
            button = gr.Button("Search", variant="primary", size="lg")
            if keys := backend.project.store.read(PAIRS, ["product"])["product"].head(_EXAMPLES).to_list():
                gr.Examples([*map(backend.file_of, keys)], query, elem_id="query-examples")
        with gr.Column(scale=2):
            shown = gallery("hits", "Results, most similar first", columns=4, allow_preview=False)
            wearing = gr.Button("Add the selected garment to the outfit", size="lg")
    button.click(showing_errors(search), [query, kind, category], [shown, hits, chosen], concurrency_id=MODELS)
    shown.select(choose, None, chosen, show_progress="hidden")
    wearing.click(showing_errors(wear), {hits, chosen, *slots}, [*slots, tabs], show_progress="hidden")
