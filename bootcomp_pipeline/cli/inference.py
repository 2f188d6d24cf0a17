"""The commands that use the trained models: generate, decompose and studio."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Context, Option, Typer

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.cli.output import AsJson, Port, json_output, say
from bootcomp_pipeline.startup import importing

app = Typer()

Base = Annotated[str | None, Option(help="The base model: a folder or hub name. Default: the project's.")]
Vae = Annotated[str | None, Option(help="The VAE. Default: the project's, or else the base model's.")]
Seed = Annotated[int | None, Option(min=0, max=2**63 - 1, help="Default: derived from a hash of the inputs.")]
Sampler = Annotated[str | None, Option(help="A diffusers scheduler, such as DDIM, Euler or DPMSolverMultistep.")]
AsTyped = Annotated[bool, Option("--categories-as-typed", help="Allow categories that the model was not trained on.")]
Precision = Literal["auto", "float32", "float16", "bfloat16"] | None


@app.command()
def generate(
    context: Context,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the pictures.")] = Path("generated"),
    outfits: Annotated[Path | None, Option(metavar="FILE", help="A JSON file of outfits.")] = None,
    garment: Annotated[list[str] | None, Option(metavar="CATEGORY=PATH", help="Repeat for each garment.")] = None,
    prompt: Annotated[str | None, Option(help="The prompt for outfits that do not have their own.")] = None,
    negative_prompt: str = "",
    categories_as_typed: AsTyped = False,
    images: Annotated[int, Option(min=1, max=1000, help="Pictures per outfit: NAME.png, NAME-2.png, ...")] = 1,
    person: Annotated[Path | None, Option(metavar="PHOTO", help="Dress the person in this photo.")] = None,
    mask: Annotated[Path | None, Option(help="White where --person may be repainted. Default: automatic.")] = None,
    pose: Annotated[Path | None, Option(metavar="PHOTO", help="Copy the pose of the person in this photo.")] = None,
    pose_map: Annotated[Path | None, Option(help="An OpenPose map to use instead of --pose.")] = None,
    face: Annotated[Path | None, Option(metavar="PHOTO", help="Give the person this face.")] = None,
    lora: Annotated[str | None, Option(metavar="FILE", help="A style LoRA, as a safetensors file.")] = None,
    pose_strength: Annotated[float | None, Option(help="Default: 1.")] = None,
    face_strength: Annotated[float | None, Option(help="Default: 0.6.")] = None,
    lora_strength: Annotated[float | None, Option(help="Default: 1.")] = None,
    checkpoint: Annotated[str | None, Option(help="A folder or hub name with comp/. Default: the project's.")] = None,
    base: Base = None,
    vae: Vae = None,
    parser: Annotated[str | None, Option(help="This model and the next four have defaults for each base.")] = None,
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
    fit: Annotated[Literal["pad", "stretch", "auto"] | None, Option(help="How to resize garment photos.")] = None,
    dtype: Precision = None,
    batch_size: Annotated[int | None, Option(min=1, help="Default: large enough to keep the device busy.")] = None,
    offload: Annotated[bool | None, Option(help="Move idle models to the CPU. Default: on GPUs under 20 GB.")] = None,
    compile: Annotated[bool | None, Option(help="Use torch.compile. Default: only if the job is long enough.")] = None,
    sheet: Annotated[bool, Option("--sheet", help="Also write inputs and results to sheets/NAME.png.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace existing pictures.")] = False,
    as_json: AsJson = False,
) -> None:
    """Generate people wearing outfits. Run it again to resume. With --checkpoint and --base, no project is needed."""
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
            say(f"Kept {len(jobs) - len(left)} pictures in {out}, which already match these inputs and settings.")
        if count := len(left) - len(failures):
            say(f"Wrote {left[0].path}" if len(left) == 1 else f"Wrote {count} pictures to {out}")
        say(*(f"Could not make {path}: {why}." for path, why in failures.items() if len(failures) > 1))
        set_json([str(job.path) for job in jobs if job.path not in failures])
    for path, why in failures.items():
        raise BootCompError(f"{len(failures)} of {len(jobs)} pictures could not be made. {path}: {why}.")


@app.command()
def decompose(
    context: Context,
    photos: Annotated[list[Path], Argument(metavar="PHOTO...")],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the results.")] = Path("decomposed"),
    mask: Annotated[Path | None, Option(help="A mask, white on one object, to use instead of the parser.")] = None,
    category: Annotated[str | None, Option(help="The category of the object in --mask.")] = None,
    categories_as_typed: AsTyped = False,
    views: Annotated[int, Option(min=1, max=64, help="How many product views to generate per garment.")] = 1,
    checkpoint: Annotated[str | None, Option(help="A folder or hub name with decomp/. Default: the project's.")] = None,
    base: Base = None,
    vae: Vae = None,
    parser: str | None = None,
    scorer: Annotated[str | None, Option(help="Measures the distance: dreamsim, lpips or a vision model.")] = None,
    height: int | None = None,
    width: int | None = None,
    steps: int | None = None,
    sampler: Sampler = None,
    scale: float | None = None,
    seed: Seed = None,
    dtype: Precision = None,
    as_json: AsJson = False,
) -> None:
    """Turn each garment worn in a photo into a product picture.

    It writes a folder per photo, with each garment's cut-out, its generated product view and the distance between
    them. With --checkpoint and --base, no project is needed.
    """
    with importing():
        from bootcomp_pipeline.inference.decompose import decompose

    results = []
    with json_output(as_json) as set_json:
        for result in decompose(photos, out, {**context.params, "mask": mask}):
            results.append(result)
            say(f"{result['photo']}: {result.get('folder') or result['rejected']}")
            for part in result.get("parts", ()):
                distances = ", ".join(f"{view['distance']:.3f}" for view in part["views"])
                say(f"  {part['category']:<16}{distances or 'skipped: there were no training pairs for it'}")
        set_json(results)
    if all("rejected" in result for result in results):
        raise BootCompError(f"No photo could be decomposed. {results[0]['photo']}: {results[0]['rejected']}.")


@app.command()
def studio(port: Port = 7860) -> None:
    """Try the models in a local web page. It can also search the garments and review the filter."""
    with importing():
        from bootcomp_pipeline.project.project import Project

        project = Project.open()
        from bootcomp_pipeline.studio.page import serve

    serve(project, port, say)
