"""What `bootcomp.toml` may say. Each field's docstring becomes its comment in a new project's file."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from bootcomp_models.diffusion.extras import Extras
from bootcomp_models.files.dreamsim_weights import DEFAULT_FOLDER, Variant
from bootcomp_models.images import Fit
from bootcomp_models.settings import ComposerSampling, DecomposerSampling, ParserTraining, Training
from bootcomp_models.text.categories import PANTS, SHOES, SKIRT, UPPER, WIDER_SPELLINGS
from bootcomp_pipeline.project.categories import OTHER, Categories
from bootcomp_pipeline.project.section import Section

Use = Literal["products", "parser"]
Preset = Literal["smoke", "demo", "released", "sdxl", "sd15", "commercial"]

DREAMSIM, LPIPS, INCEPTION = "dreamsim", "lpips", "inception"
TRAINED = "train"  # as the parser's name


class Models(Section):
    base: str
    """The text-to-image model that the decomposer and the encoder start from."""
    generator: str = ""
    """The frozen text-to-image model that draws people. If empty, the base model is used."""
    vae: str = ""
    """If empty, the base model's own VAE is used."""
    decomposer: str = ""
    """A checkpoint whose decomposer (decomp/) is used without training. If empty, one is trained on your pairs."""
    encoder: str = ""
    """A checkpoint whose encoder (comp/) is fine-tuned. If empty, training starts from the base model."""
    parser: str
    """Segments the garments in photos. "train" trains one on your labels. If empty, only the labels are used."""
    parser_backbone: str = "facebook/dinov2-base"
    """The frozen DINOv2 model that a trained parser is built on."""
    detector: str = ""
    """A DETR-like model that finds the main person before parsing. If empty, a photo is taken to show one person."""
    classifier: str
    """A CLIP-like model that sorts a feed's pictures, and classifies products whose category is missing or broad."""
    captioner: str
    """A vision-language model that writes a caption for each kept photo that has none."""
    embedder: str
    """Computes the embedding that is stored with each garment, which `bootcomp search` uses."""
    lpips: str = "timm/vgg16.tv_in1k"
    """Torchvision's VGG-16 or AlexNet, used by the MP-LPIPS metric and by the "lpips" scorer."""


class Scorer(Section):
    model: str
    """The filter's model: "dreamsim", "lpips" or a transformers vision model such as CLIP. Each needs its own tau."""
    dreamsim_variant: Variant = "ensemble"
    dreamsim_folder: str = DEFAULT_FOLDER
    """Where the dreamsim package keeps its download."""

    @property
    def name(self) -> str:
        return f"dreamsim {self.dreamsim_variant}" if self.model == DREAMSIM else self.model


class Corpus(Section):
    shards: int = Field(ge=1, le=4096)
    """How many groups the photos are processed in. Aim at a few thousand in each. A change recomputes nothing."""
    test_share: float = Field(default=0.1, gt=0, lt=1)
    """The share of photos that go to the test split, among those whose source gives no split."""
    least_area: float = Field(default=0.0005, ge=0, lt=1)
    """Specks in a label map are dropped if they cover less than this share of the photo."""
    fit: Fit = "pad"
    """For other aspect ratios: "pad" with white, "stretch", or "auto", which stretches up to 15% and else pads."""
    rejected_share_warning: float = Field(default=0.05, ge=0, le=1)
    """Dagster shows a warning if more than this share of a source's pictures are rejected."""
    caption_instruction: str = "Describe the person and their clothes in one sentence."


class World(Section):
    photos: PositiveInt
    """How many training photos are drawn."""
    test_photos: PositiveInt
    paired_share: float = Field(gt=0, le=1)
    """The share of the photos that come with one product photo."""


class Decomposition(Section):
    second_chances: int = Field(default=0, ge=0, le=20)
    """How many times to retry a garment that fails the filter, by generating it again with a new seed."""
    sampling: DecomposerSampling
    training: Training


class Composition(Section):
    sampling: ComposerSampling
    training: Training


class Evaluation(Section):
    outfits: PositiveInt
    """The maximum number of test outfits to generate people for."""
    real_photos: PositiveInt = 30_000
    """The maximum number of test photos that FID and KID compare the generated people with."""
    slots: dict[str, list[str]] = {UPPER: [UPPER], "lower garment": [PANTS, SKIRT], SHOES: [SHOES]}
    """A test outfit has one garment for each slot, from the categories listed. Its prompt names the slots."""
    dino_model: str
    fid_model: str
    """Either "inception", as in the standard FID, or any transformers vision model."""
    dift_model: str = ""
    """A Stable Diffusion model whose features MP-LPIPS uses to match points. If empty, dino_model is used."""
    feature_size: NonNegativeInt = 0
    """The size in pixels that pictures are resized to for dino_model and fid_model. 0 uses the model's own size."""


class Compute(Section):
    devices: NonNegativeInt = 0
    """How many worker processes to run, one for each GPU. 0 uses every visible GPU, or one process on the CPU."""
    batch_size: NonNegativeInt = 0
    """The batch size on each device, except in training. 0 chooses automatically. It is halved if memory runs out."""
    dtype: Literal["auto", "float32", "float16", "bfloat16"] = "auto"
    """The precision for generating pictures. "auto" is float16 on a GPU and float32 on a CPU."""
    compile: bool | Literal["auto"] = "auto"
    """Whether to compile the UNets. "auto" does so for a GPU job of more than about ten minutes."""
    commit_seconds: NonNegativeInt = 60
    """How often finished rows are saved. An interrupted run loses at most this much work."""
    patience_seconds: PositiveInt = 120
    """On a cluster, unfinished shards count as lost once all workers have been idle or silent for this long."""
    offload: bool | Literal["auto"] = "auto"
    """Whether to move idle encoders off the GPU while generating. "auto" does so on a card with under 20 GB."""


class Automation(Section):
    retrain: bool = False
    """Whether Dagster's daemon may retrain models and redo stages after settings change. That can take GPU days."""
    scan_seconds: PositiveInt = 300
    """How often Dagster's daemon scans the sources for added, changed and removed photos."""
    report_port: int = Field(default=3001, ge=1, le=65535)
    """The port on which `bootcomp ui` serves the reports. It is reachable from this machine only."""


class Settings(Section):
    preset: Preset
    """The preset supplies any setting that this file leaves out."""
    tau: float = Field(gt=0, le=1)
    """The filter's threshold. A photo is kept if all its garments have a distance below it. 1 keeps every photo."""
    seed: int = 0
    """Seeds the noise of the generated product views, and the choice of test outfits."""
    sources: list[str] = []
    """Folders and catalogues of photos; see `bootcomp add`. If empty, the smoke and demo presets use drawn photos."""
    columns: dict[str, dict[str, str]] = {}
    """For a source whose catalogue has other headings: its heading for each column. See `bootcomp add --column`."""
    only: dict[str, Use] = {}
    """For a source that holds only "products", or is only for training the "parser". See `bootcomp add --only`."""
    allowed_hosts: list[str] = []
    """Private or loopback hosts that pictures may be downloaded from. See `bootcomp add --allow-host`."""
    licences: dict[str, str] = {}
    """The licence of a source or a model that BootComp does not know, by its name in this file."""
    models: Models
    """Each model is a folder, or a Hugging Face hub name (owner/name or owner/name@revision)."""
    scorer: Scorer
    corpus: Corpus
    world: World | None = None
    parser_training: ParserTraining = ParserTraining()
    """How the parser is trained, if models.parser is "train"."""
    decomposition: Decomposition
    composition: Composition
    evaluation: Evaluation
    extras: Extras = Extras()
    """The models for try-on, pose, face and style, which `bootcomp generate` and the studio use."""
    compute: Compute = Compute()
    automation: Automation = Automation()
    categories: Categories = Categories()

    @model_validator(mode="after")
    def _lists_name_categories(self) -> Self:
        # A changed vocabulary need not rewrite the default lists, which then simply offer less.
        known = {*self.categories.spellings, *WIDER_SPELLINGS, OTHER}
        for setting, lists in (
            ("categories.coarse", self.categories.coarse),
            ("evaluation.slots", self.evaluation.slots),
            ("composition.sampling.reference_tokens", {"": [*self.composition.sampling.reference_tokens]}),
        ):
            if unknown := {name for names in lists.values() for name in names} - known:
                raise ValueError(f"{setting} names '{min(unknown)}', which is not in categories.spellings")
        return self
