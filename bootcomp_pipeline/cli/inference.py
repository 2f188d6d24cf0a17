"""The commands that use the trained models: generate, decompose and studio."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option, Typer

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.cli.output import AsJson, Port, json_output, say
from bootcomp_pipeline.startup import importing

app = Typer()

Base = Annotated[str | None, Option(help="The base model or frozen generator. Default: the project's.")]
Vae = Annotated[str | None, Option(help="Default: the project's, or the base's.")]
Seed = Annotated[int | None, Option(min=0, max=2**63 - 1, help="Default: derived from a hash of the inputs.")]
Sampler = Annotated[str | None, Option(help="Any of diffusers', such as DDIM, Euler or DPMSolverMultistep.")]
AsTyped = Annotated[bool, Option("--categories-as-typed", help="Allow categories that the model was not trained on.")]
Precision = Literal["auto", "float32", "float16", "bfloat16"] | None


@app.command()
def generate(
    context: Context,
    out: Annotated[Path, Option(metavar="DIR", help="Gets NAME.png for each outfit.")] = Path("generated"),
    outfits: Annotated[Path | None, Option(metavar="FILE", help="Outfits in the authors' JSON format.")] = None,
    garment: Annotated[list[str] | None, Option(metavar="CATEGORY=PATH", help="A garment of one outfit.")] = None,
    prompt: Annotated[str | None, Option(help="For outfits with no text of their own.")] = None,
    negative_prompt: str = "",
    categories_as_typed: AsTyped = False,
    images: Annotated[int, Option(min=1, max=1000, help="Of each outfit: NAME.png, NAME-2.png and so on.")] = 1,
    person: Annotated[Path | None, Option(metavar="PHOTO", help="Try the garments on in this photo.")] = None,
    mask: Annotated[Path | None, Option(help="White where that photo may change. Default: from the parser.")] = None,
    pose: Annotated[Path | None, Option(metavar="PHOTO", help="Take the pose of the person in this photo.")] = None,
    pose_map: Annotated[Path | None, Option(help="Or follow this OpenPose map.")] = None,
    face: Annotated[Path | None, Option(metavar="PHOTO", help="Give the person this face.")] = None,
    lora: Annotated[str | None, Option(metavar="FILE", help="A style, as safetensors.")] = None,
    pose_strength: Annotated[float | None, Option(help="Default: 1.")] = None,
    face_strength: Annotated[float | None, Option(help="Default: 0.6.")] = None,
    lora_strength: Annotated[float | None, Option(help="Default: 1.")] = None,
    checkpoint: Annotated[str | None, Option(help="A folder or hub name with comp/. Default: the project's.")] = None,
    base: Base = None,
    vae: Vae = None,
    parser: Annotated[str | None, Option(help="This and the next four default to the usual for the base.")] = None,
    pose_estimator: str | None = None,
    controlnet: str | None = None,
    ip_adapter: str | None = None,
    image_encoder: str | None = None,
    height: int | None = None,
    width: int | None = None,
    steps: int | None = None,
    sampler: Sampler = None,
    text_scale: float | None = None,
    garment_scale: float | None = None,
    seed: Seed = None,
    fit: Annotated[Literal["pad", "stretch", "auto"] | None, Option(help="For garments of other proportions.")] = None,
    dtype: Precision = None,
    batch_size: Annotated[int | None, Option(min=1, help="Default: what fills the device.")] = None,
    offload: Annotated[bool | None, Option(help="Keep idle models off the GPU. Default: under 20 GB.")] = None,
    compile: Annotated[bool | None, Option(help="Default: when the job earns it back.")] = None,
    sheet: Annotated[bool, Option("--sheet", help="Also write sheets/NAME.png: the inputs and the results.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace pictures that exist.")] = False,
    as_json: AsJson = False,
) -> None:
    """Generate people in outfits. With --checkpoint and --base, no project is needed. Run it again to resume."""
    from bootcomp_pipeline.inference import generate as generation
    from bootcomp_pipeline.inference.outfits_file import outfit_from_options, read_outfits
    from bootcomp_pipeline.inference.setup import set_up

    if bool(outfits) == bool(garment):
        raise BootCompError("Give either --outfits FILE, or one or more --garment CATEGORY=PATH.")
    listed = read_outfits(outfits) if outfits else [outfit_from_options(garment or [])]
    wanted = [each.with_defaults(context.params) for each in listed]
    with json_output(as_json) as set_json:
        keys = generation.check_files(wanted, out, images, overwrite)
        jobs = [*generation.plan(setup := set_up(context.params), wanted, keys, out, images, seed)]
        out.mkdir(parents=True, exist_ok=True)
        failures = {}
        if left := generation.left_to_do(jobs, overwrite):
            (composer := setup.load()).expect(len(left), setup.compute.compile)
            failures = generation.generate(setup, composer, left)
        for outfit in wanted if sheet else ():
            generation.write_sheet(outfit, out, images, overwrite)
        if len(left) < len(jobs):
            say(f"Kept {len(jobs) - len(left)} that {out} has already, from the same inputs and settings.")
        if count := len(left) - len(failures):
            say(f"Wrote {left[0].path}" if len(left) == 1 else f"Wrote {count} pictures to {out}")
        say(*(f"Not made: {path}: {why}." for path, why in failures.items() if len(failures) > 1))
        set_json([str(job.path) for job in jobs if job.path not in failures])
    for path, why in failures.items():
        raise BootCompError(f"{len(failures)} of {len(jobs)} could not be made. {path}: {why}.")


@app.command()
def decompose(
    context: Context,
    photos: Annotated[list[Path], Argument(metavar="PHOTO...")],
    out: Annotated[Path, Option(metavar="DIR", help="Gets a folder for each photo.")] = Path("decomposed"),
    mask: Annotated[Path | None, Option(help="White on one object, in place of the parser.")] = None,
    category: Annotated[str | None, Option(help="What the mask shows.")] = None,
    categories_as_typed: AsTyped = False,
    views: Annotated[int, Option(min=1, max=64, help="Of each segment.")] = 1,
    checkpoint: Annotated[str | None, Option(help="A folder or hub name with decomp/. Default: the project's.")] = None,
    base: Base = None,
    vae: Vae = None,
    parser: str | None = None,
    scorer: Annotated[str | None, Option(help="dreamsim, lpips or a vision model.")] = None,
    height: int | None = None,
    width: int | None = None,
    steps: int | None = None,
    sampler: Sampler = None,
    scale: float | None = None,
    seed: Seed = None,
    dtype: Precision = None,
    as_json: AsJson = False,
) -> None:
    """Write each garment's segment and product view, with their distance. Given the models, no project is needed."""
    with importing():
        from bootcomp_pipeline.inference.decompose import decompose

    results = []
    with json_output(as_json) as set_json:
        for result in decompose(photos, out, {**context.params, "mask": mask}):
            results.append(result)
            say(f"{result['photo']}: {result.get('folder') or result['rejected']}")
            for part in result.get("parts", ()):
                distances = ", ".join(f"{view['distance']:.3f}" for view in part["views"])
                say(f"  {part['category']:<16}{distances or 'not drawn: the decomposer had no pairs of these'}")
        set_json(results)
    if all("rejected" in result for result in results):
        raise BootCompError(f"Nothing was decomposed. {results[0]['photo']}: {results[0]['rejected']}.")


@app.command()
def studio(port: Port = 7860) -> None:
    """Dress people, take photos apart, search the garments and review the filter, in a page on loopback."""
    with importing():
        from bootcomp_pipeline.project.project import Project

        project = Project.open()
        from bootcomp_pipeline.studio.page import serve

    serve(project, port, say)
