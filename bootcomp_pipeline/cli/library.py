"""The commands that read a project: trace, search and export."""

from itertools import batched
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option, Typer

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.cli.output import AsJson, json_output, say
from bootcomp_pipeline.startup import importing
from bootcomp_pipeline.tabulating import aligned

app = Typer()

_SHEET_COLUMNS = 5


@app.command()
def trace(
    subject: Annotated[str, Argument(help="A photo, a generated PNG, a model's folder, a link, a SKU or a key.")],
    as_json: AsJson = False,
) -> None:
    """Show what something was made from, and what was made from it."""
    with importing():
        from bootcomp_models.files.provenance import recipe_in
        from bootcomp_pipeline.library.trace import as_text, trace
        from bootcomp_pipeline.project.project import NotAProject, Project

    try:
        node = trace(Project.open(), subject)
    except NotAProject:
        if not (Path(subject).is_file() and (recipe := recipe_in(subject))):
            raise
        node = recipe
    with json_output(as_json) as set_json:
        set_json(node) if as_json else say(*as_text(node))


@app.command()
def search(
    like: Annotated[str, Argument(help="A picture's path, or the key of a garment, product or segment.")],
    limit: Annotated[int, Option(min=1, max=1000)] = 10,
    kind: Literal["all", "generated", "real"] = "all",
    category: str | None = None,
    max_distance: Annotated[float | None, Option(help="Only garments whose filter distance is below this.")] = None,
    kept_at: Annotated[str | None, Option(metavar="TAU", help="Only garments from photos kept at this tau.")] = None,
    sheet: Annotated[Path | None, Option(metavar="PNG", help="Also write the results as a contact sheet.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find garments that look like a picture. It searches the project's generated garments and real products."""
    if sheet and sheet.exists():
        raise BootCompError(f"{sheet} exists already. Choose another name for --sheet.")
    with importing():
        from bootcomp_models.files.provenance import sheet_png
        from bootcomp_models.files.sheets import captioned, contact_sheet
        from bootcomp_models.images import fit_image
        from bootcomp_pipeline.assets.pictures import Pictures
        from bootcomp_pipeline.library.library import Library

    with json_output(as_json) as set_json:
        library = Library()
        filters = {"kind": kind, "category": category, "max_distance": max_distance, "kept_at": kept_at}
        hits = library.search(like, limit=limit, **filters).to_dicts()
        paths = Pictures(library.project).locations
        hits = [{**hit, "path": paths.get(hit["key"] if hit["kind"] == "real" else hit["photo"])} for hit in hits]
        if sheet and hits:
            cells = [
                captioned(fit_image(library.image(hit["key"]), 256, 192), f"{hit['key'][:12]}  {hit['similarity']:.3f}")
                for hit in hits
            ]
            sheet.write_bytes(sheet_png(contact_sheet([*batched(cells, _SHEET_COLUMNS)])))
        set_json(hits) if as_json else say(*_hit_table(hits))


def _hit_table(hits: list[dict[str, Any]]) -> list[str]:
    has_skus = any(hit.get("sku") for hit in hits)
    rows = [["key", *["sku"] * has_skus, "kind", "category", "similarity", "distance", "source"]]
    for hit in hits:
        figures = ("" if hit[name] is None else f"{hit[name]:.3f}" for name in ("similarity", "distance"))
        sku = [hit["sku"] or ""] if has_skus else []
        rows.append([hit["key"][:12], *sku, hit["kind"], str(hit["category"]), *figures, str(hit["path"])])
    return aligned(rows) if hits else ["No garment matches."]


@app.command()
def export(
    what: Annotated[Literal["set", "encoder", "eval"], Argument(help="What to export.")],
    out: Annotated[Path, Argument(help="The folder to write. It must be new or empty.")],
    tau: Annotated[str | None, Option(metavar="X", help="The tau to export. Default: the project's.")] = None,
    format: Annotated[Literal["parquet", "webdataset"], Option(help="The file format of a set.")] = "parquet",
    with_decomposer: Annotated[bool, Option("--with-decomposer", help="Also export the decomposer.")] = False,
) -> None:
    """Export the filtered training set, the encoder or the eval set. The encoder is in the authors' layout."""
    with importing():
        from bootcomp_pipeline.library.export import export_encoder, export_eval_set, export_set
        from bootcomp_pipeline.project.project import Project
        from bootcomp_pipeline.project.taus import tau_key

    project = Project.open()
    key = tau_key(project.settings.tau if tau is None else tau)
    if what == "set":
        say(f"Wrote {export_set(project, key, out, format)} photos with their garments to {out}")
    elif what == "eval":
        say(f"Wrote {export_eval_set(project, key, out)} outfits to {out}")
    else:
        export_encoder(project, key, out, with_decomposer=with_decomposer)
        say(f"Wrote the encoder for tau {key} to {out}")
