"""The tab that turns a photo into product views."""

import gradio as gr

from bootcomp_models.errors import UnreadableImage
from bootcomp_pipeline.inference.decompose import save
from bootcomp_pipeline.store import tables
from bootcomp_pipeline.studio.parts import MODELS, gallery, plainly, required, upload
from bootcomp_pipeline.studio.workshop import Workshop

_EXAMPLES = 6


def add_taking_apart(workshop: Workshop) -> None:
    def take_apart(path: str | None) -> list[tuple[str, str]]:
        photo, folder, shown = required(path, "a photo of a person"), workshop.new_folder() / "parts", []
        (parts,) = (dismantler := workshop.dismantler())([photo])
        if isinstance(parts, UnreadableImage):
            raise parts
        for part in save(parts, folder, dismantler, photo):
            shown.append(
                (str(folder / part["segment"]), f"{part['category']}, {'worn' if part['views'] else 'not drawn'}")
            )
            shown += [(str(folder / view["file"]), f"distance {view['distance']:.3f}") for view in part["views"]]
        return shown

    with gr.Row():
        with gr.Column(scale=1, elem_id="photo"):
            photo = upload("Photo", height=400)
            button = gr.Button("Take apart", variant="primary", size="lg")
            keys = workshop.project.store.read(tables.PHOTOS, ["key", "split"]).filter(split=tables.TEST)["key"].sort()
            if len(keys):
                gr.Examples([*map(workshop.file_of, keys.head(_EXAMPLES))], photo, elem_id="photo-examples")
        with gr.Column(scale=2):
            parts = gallery("parts", "Each garment as worn, and as a product", columns=4)
    button.click(plainly(take_apart), photo, parts, concurrency_id=MODELS)
