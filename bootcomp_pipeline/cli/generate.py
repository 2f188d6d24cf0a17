"""The command that dresses people."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Option, Typer

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.cli.output import AsJson, output_to_stderr, say, say_json

app = Typer()


@app.command()
def generate(
    out: Annotated[Path, Option(metavar="DIR", help="Gets NAME.png for each outfit.")] = Path("generated"),
    outfits: Annotated[Path | None, Option(metavar="FILE", help="Outfits in the authors' JSON format.")] = None,
    garment: Annotated[list[str] | None, Option(metavar="CATEGORY=PATH", help="A garment of one outfit.")] = None,
    prompt: Annotated[str | None, Option(help="For outfits with no text of their own.")] = None,
    checkpoint: Annotated[str | None, Option(help="A folder or hub name with comp/. Default: the project's.")] = None,
    base: Annotated[str | None, Option(help="The frozen generator. Default: the project's.")] = None,
    vae: Annotated[str | None, Option(help="Default: the project's, or the base's.")] = None,
    height: int | None = None,
    width: int | None = None,
    steps: int | None = None,
    text_scale: float | None = None,
    garment_scale: float | None = None,
    seed: Annotated[int | None, Option(min=0, max=2**63 - 1, help="Default: each outfit's own key.")] = None,
    fit: Annotated[Literal["pad", "stretch"] | None, Option(help="For garments of other proportions.")] = None,
    dtype: Literal["auto", "float32", "float16", "bfloat16"] | None = None,
    batch_size: Annotated[int | None, Option(min=1)] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace pictures that exist.")] = False,
    as_json: AsJson = False,
) -> None:
    """Generate people in outfits. With --checkpoint and --base, no project is needed."""
    from bootcomp_pipeline import generating
    from bootcomp_pipeline.outfits_file import outfit_from_options, read_outfits

    if bool(outfits) == bool(garment):
        raise BootCompError("Give either --outfits FILE, or one or more --garment CATEGORY=PATH.")
    listed = read_outfits(outfits) if outfits else [outfit_from_options(garment or [])]
    wanted = [replace(each, prompt=prompt) if each.prompt is None else each for each in listed]
    with output_to_stderr(as_json):
        keys = generating.check_files(wanted, out, overwrite)
        setup = generating.set_up(
            {"checkpoint": checkpoint, "base": base, "vae": vae},
            {
                "height": height,
                "width": width,
                "steps": steps,
                "text_scale": text_scale,
                "garment_scale": garment_scale,
            },
            {"fit": fit, "dtype": dtype, "batch_size": batch_size},
        )
        written = [*map(str, generating.generate(setup, wanted, keys, out, seed))]
    if as_json:
        say_json(written)
    else:
        say(f"Wrote {written[0]}" if len(written) == 1 else f"Wrote {len(written)} pictures to {out}")
