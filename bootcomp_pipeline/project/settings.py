"""What `bootcomp.toml` may say. Each field's docstring becomes its comment in a new project's file."""

from itertools import chain
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from bootcomp_models.diffusion.extras import Extras
from bootcomp_models.files.dreamsim_weights import DEFAULT_FOLDER, Variant
from bootcomp_models.images import Fit
from bootcomp_models.settings import ComposerSampling, DecomposerSampling, Training
from bootcomp_models.text.categories import BAG, DRESS, HAT, PANTS, SCARF, SHOES, SKIRT, SPELLINGS, SUNGLASSES, UPPER

Preset = Literal["smoke", "demo", "released", "sdxl", "sd15"]

DREAMSIM, LPIPS, INCEPTION = "dreamsim", "lpips", "inception"
OTHER = "other"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)


class Models(Section):
    base: str
    """The text-to-image model that the decomposer and the encoder start from."""
    generator: str = ""
    """The frozen generator. Empty: the base."""
    vae: str = ""
    """Empty: the base's own."""
    decomposer: str = ""
    """A checkpoint whose decomp/ is used as it is. Empty: train one on the pairs."""
    encoder: str = ""
    """A checkpoint whose comp/ the encoder starts from. Empty: start from the base."""
    parser: str
    """Finds the garments in photos that have no label map, and in generated people. Empty: only masks."""
    classifier: str
    """A CLIP-like model, for products that have no category or a coarse one."""
    captioner: str
    """A vision-language model, for kept photos that have no caption."""
    embedder: str
    """Gives the embedding that is stored with each garment."""
    lpips: str = "timm/vgg16.tv_in1k"
    """Torchvision's VGG-16 or AlexNet, for MP-LPIPS and for the "lpips" scorer."""


class Scorer(Section):
    model: str
    """Either "dreamsim", "lpips" or any transformers vision model, such as CLIP. Each needs its own tau."""
    dreamsim_variant: Variant = "ensemble"
    dreamsim_folder: str = DEFAULT_FOLDER
    """Where the dreamsim package keeps its download."""

    @property
    def name(self) -> str:
        return f"dreamsim {self.dreamsim_variant}" if self.model == DREAMSIM else self.model


class Corpus(Section):
    shards: int = Field(ge=1, le=4096)
    """Partitions of the row-wise assets; aim at some thousands of photos each. Changing it recomputes nothing."""
    test_share: float = Field(default=0.1, gt=0, lt=1)
    """The share of a source without splits that is held out."""
    least_area: float = Field(default=0.0005, ge=0, lt=1)
    """Islands of a label that cover less than this share of the photo are dropped as specks."""
    fit: Fit = "pad"
    """How pictures get the working proportions: pad with white, stretch, or auto, which stretches by up to 15%."""
    rejected_share_warning: float = Field(default=0.05, ge=0, le=1)
    """The asset check warns when more than this share of a source is rejected."""
    caption_instruction: str = "Describe the person and their clothes in one sentence."


# A project names the vocabulary that it builds on, so these never change. A wider one gets a new name.
_VOCABULARIES: dict[str, dict[str, Any]] = {
    "none": {"spellings": {}, "coarse": {}, "other": []},
    "fashion-1": {
        "spellings": {name: list(words) for name, words in SPELLINGS.items()},
        "coarse": {
            "lower body": [SKIRT, PANTS],
            "lower garment": [SKIRT, PANTS],
            "bottoms": [SKIRT, PANTS],
            "whole body": [DRESS, OTHER],
            "head": [HAT, SUNGLASSES, OTHER],
            "neck": [SCARF, OTHER],
            "feet": [SHOES, OTHER],
            "accessories": [HAT, SUNGLASSES, BAG, SCARF, OTHER],
            "hands": [OTHER],
            "waist": [OTHER],
        },
        "other": ["belt", "gloves", "socks", "tie", "necklace", "earrings", "bracelet", "ring", "watch", "swimwear"],
    },
}


class Categories(Section):
    extends: Literal["fashion-1", "none"] = "fashion-1"
    """The built-in vocabulary that the entries below add to. To have only those, or to delete some, set "none"."""
    spellings: dict[str, list[str]] = {}
    """The categories, each with its other names in catalogues and among parsers' labels."""
    coarse: dict[str, list[str]] = {}
    """Words that leave a choice, which the classifier makes. "other" is none of the categories."""
    other: list[str] = []
    """Products that are none of the categories."""

    @model_validator(mode="after")
    def _add_to_the_built_in(self) -> Self:
        """A word that the project gives a meaning loses its built-in one."""
        built_in = _VOCABULARIES[self.extends]
        claimed = {*self.spellings, *chain(*self.spellings.values()), *self.coarse, *self.other}

        def joined(usual: list[str], own: list[str]) -> list[str]:
            return [*dict.fromkeys([*(word for word in usual if word in own or word not in claimed), *own])]

        spellings = {
            name: joined(built_in["spellings"].get(name, []), self.spellings.get(name, []))
            for name in built_in["spellings"] | self.spellings
        }
        if not spellings:
            raise ValueError('spellings must name a category when extends is "none"')
        vars(self).update(
            spellings=spellings, coarse=built_in["coarse"] | self.coarse, other=joined(built_in["other"], self.other)
        )
        return self


class World(Section):
    photos: PositiveInt
    """Training photos."""
    test_photos: PositiveInt
    paired_share: float = Field(gt=0, le=1)
    """The share of the photos that come with one product photo."""


class Decomposition(Section):
    second_chances: int = Field(default=0, ge=0, le=20)
    """How many more times a garment that fails the filter is drawn, each with a new seed."""
    sampling: DecomposerSampling
    training: Training


class Composition(Section):
    sampling: ComposerSampling
    training: Training


class Evaluation(Section):
    outfits: PositiveInt
    """The most outfits to generate."""
    real_photos: PositiveInt = 30_000
    """The most test photos to compare them with, for FID and KID."""
    slots: dict[str, list[str]] = {UPPER: [UPPER], "lower garment": [PANTS, SKIRT], SHOES: [SHOES]}
    """An outfit has one garment for each of these, which its prompt names."""
    dino_model: str
    fid_model: str
    """Either "inception", as in the standard FID, or any transformers vision model."""
    dift_model: str = ""
    """A Stable Diffusion base whose features match the points of MP-LPIPS. Empty: dino_model's patches."""
    feature_size: NonNegativeInt = 0
    """The side that pictures are resized to for those transformers models. 0: the model's own."""


class Compute(Section):
    devices: NonNegativeInt = 0
    """Worker processes, one for each GPU. 0: every visible GPU, or one process on the CPU."""
    batch_size: NonNegativeInt = 0
    """Pictures on one device at a time, outside training. 0: what fills the device. It halves if memory runs out."""
    dtype: Literal["auto", "float32", "float16", "bfloat16"] = "auto"
    """For sampling. auto is float16 on a GPU and float32 on a CPU."""
    compile: bool | Literal["auto"] = "auto"
    """auto compiles the UNets for a job of more than about ten minutes on a GPU."""
    commit_seconds: NonNegativeInt = 60
    """How often finished rows are stored, which is the most work that a kill can lose."""
    patience_seconds: PositiveInt = 120
    """On a cluster, how long every worker may be idle or silent before unfinished shards count as lost."""
    offload: bool | Literal["auto"] = "auto"
    """When generating, keep the encoders off the GPU while they are idle. auto does so under 20 GB."""


class Automation(Section):
    retrain: bool = False
    """Under the daemon, also retrain stale models and redo what new settings invalidate. This can cost days of GPU."""
    scan_seconds: PositiveInt = 300
    """How often the daemon looks for added, changed and removed photos."""
    report_port: int = Field(default=3001, ge=1, le=65535)
    """Where `bootcomp ui` serves the reports that the UI links to, on loopback."""


class Settings(Section):
    preset: Preset
    """Supplies whatever this file leaves out."""
    tau: float = Field(gt=0, le=1)
    """A photo is kept when every one of its garments has a distance below this. 1 keeps them all."""
    seed: int = 0
    """For the noise of product views, and the choice of outfits to evaluate."""
    sources: list[str] = []
    """Folders and catalogues; `bootcomp add` adds one. With none, the smoke and demo presets draw a world."""
    models: Models
    """Each is a hub name (owner/name, or owner/name@revision) or a folder."""
    scorer: Scorer
    corpus: Corpus
    world: World | None = None
    decomposition: Decomposition
    composition: Composition
    evaluation: Evaluation
    extras: Extras = Extras()
    """For `bootcomp generate` and the studio."""
    compute: Compute = Compute()
    automation: Automation = Automation()
    categories: Categories = Categories()

    @model_validator(mode="after")
    def _lists_name_categories(self) -> Self:
        # A changed vocabulary need not rewrite the default lists, which then simply offer less.
        known = {*self.categories.spellings, *SPELLINGS, OTHER}
        for setting, lists in (
            ("categories.coarse", self.categories.coarse),
            ("evaluation.slots", self.evaluation.slots),
        ):
            if unknown := {name for names in lists.values() for name in names} - known:
                raise ValueError(f"{setting} names '{min(unknown)}', which is not in categories.spellings")
        return self
