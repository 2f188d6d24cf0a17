"""The tab that turns a photo into product views."""

import gradio as gr

from bootcomp_models.errors import UnreadableImage
from bootcomp_pipeline.inference.decompose import save
from bootcomp_pipeline.studio.backend import Backend
from bootcomp_pipeline.studio.widgets import MODELS, gallery, required, showing_errors, upload

_EXAMPLES = 6


def add_decompose_tab(backend: Backend) -> None:
    def decompose(path: str | None) -> list[tuple[str, str]]:
        photo, folder, shown = required(path, "a photo of a person"), backend.new_folder() / "parts", []
        (parts,) = (decomposer := backend.decomposer())([photo])
        if isinstance(parts, UnreadableImage):
            raise parts
        for part in save(parts, folder, decomposer, photo):
            state = "worn" if part["views"] else "skipped (no training pairs)"
            shown.append((str(folder / part["segment"]), f"{part['category']}, {state}"))
            shown += [(str(folder / view["file"]), f"distance {view['distance']:.3f}") for view in part["views"]]
        return shown

    with gr.Row():
        with gr.Column(scale=1, elem_id="photo"):
            photo = upload("Photo", height=400)
            button = gr.Button("Take apart", variant="primary", size="lg")
            if examples := backend.test_photos(_EXAMPLES):
                gr.Examples(examples, photo, elem_id="photo-examples")
        with gr.Column(scale=2):
            parts = gallery("parts", "Each garment as worn, and its generated product view", columns=4)
    button.click(showing_errors(decompose), photo, parts, concurrency_id=MODELS)
