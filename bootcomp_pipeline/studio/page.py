"""Lays out the studio, and serves it on loopback."""

import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import gradio as gr

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.studio.backend import Backend
from bootcomp_pipeline.studio.decompose_tab import add_decompose_tab
from bootcomp_pipeline.studio.filter_tab import FilterTab
from bootcomp_pipeline.studio.generate_tab import GenerateTab
from bootcomp_pipeline.studio.search_tab import add_search_tab

_CSS = """
main { max-width: 1400px !important; }
#title p { color: var(--body-text-color-subdued); }
#kept svg { width: 100%; max-height: 190px; font-size: 12px; fill: currentColor; }
#kept h2 { margin: 0; font-weight: normal; }
#passing .thumbnail-item, #failing .thumbnail-item { aspect-ratio: 3 / 2; }
.grid-wrap { max-height: none !important; min-height: 200px !important; padding-top: 36px !important; }
.image-frame, .image-frame img { width: 100% !important; height: 100% !important; object-fit: contain !important; }
#garments, #garments .column { gap: 8px; }
#garments input { font-size: var(--text-sm); }
.upload-container .wrap { font-size: var(--text-sm); }
"""


def _page(backend: Backend) -> gr.Blocks:
    with gr.Blocks(title="BootComp studio", analytics_enabled=False) as page:
        gr.Markdown("# BootComp studio\nDress a generated person in several garments at once.", elem_id="title")
        with gr.Tabs() as tabs:
            with gr.Tab("Dress a person", id="dress"):
                generate_tab = GenerateTab(backend)
            with gr.Tab("Take a photo apart"):
                add_decompose_tab(backend)
            with gr.Tab("Search garments"):
                add_search_tab(backend, generate_tab, tabs)
            with gr.Tab("Review the filter") as tab:
                FilterTab(backend, tab)
    return page


def serve(project: Project, port: int, say: Callable[[str], None]) -> None:
    """Until it is interrupted. Uploads and results are deleted then."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with TemporaryDirectory(prefix="bootcomp-studio-") as scratch:
        os.environ["GRADIO_TEMP_DIR"] = scratch
        page = _page(backend := Backend(project, Path(scratch)))
        fonts = {"font": ["system-ui", "sans-serif"], "font_mono": ["ui-monospace", "monospace"]}  # none is fetched
        try:
            page.launch(
                server_name="127.0.0.1",
                server_port=port,
                share=False,
                quiet=True,
                prevent_thread_lock=True,
                ssr_mode=False,
                mcp_server=False,
                footer_links=[],
                max_file_size="200mb",
                theme=gr.themes.Default(primary_hue="indigo", neutral_hue="slate", **fonts),  # type: ignore[arg-type]
                css=_CSS,
            )
        except OSError:
            raise BootCompError(f"Port {port} is in use. Choose another with --port.") from None
        say(f"The studio is at http://127.0.0.1:{port}")
        for load in (lambda: backend.composer(backend.setup()), lambda: backend.decomposer().models):
            try:
                load()
            except BootCompError as error:
                say(f"One of the tabs will not work yet: {error}")
        page.block_thread()
