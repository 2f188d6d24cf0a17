"""What one picture is to show. Does not import torch."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from PIL import Image

from bootcomp_models.errors import BootCompError
from bootcomp_models.images import Fit, Picture, fit_image, load_image, reduced
from bootcomp_models.settings import Sampling
from bootcomp_models.text.prompts import check_prompt_length, outfit_prompt

Garments = Sequence[tuple[str, Picture]]
"""Category and picture; a category may repeat."""

CONDITIONS = ("person", "mask", "pose", "pose_map", "face")


@dataclass(frozen=True)
class Outfit:
    garments: Garments
    prompt: str | None = None  # by default, "A model wearing" and the categories
    seed: int = 0
    _: KW_ONLY
    negative_prompt: str = ""
    person: Picture | None = None  # try the garments on in this photo
    mask: Picture | None = None  # white where that photo may change; by default, the parser decides
    pose: Picture | None = None  # a photo of someone in the pose
    pose_map: Picture | None = None  # or the OpenPose map itself
    face: Picture | None = None

    def __post_init__(self) -> None:
        if not self.garments:
            raise BootCompError("An outfit needs at least one garment.")
        for text in (self.prompt, self.negative_prompt):
            check_prompt_length(text or "")
        if self.mask is not None and self.person is None:
            raise BootCompError("A mask was given without a person. Give the person's photo too, or drop the mask.")
        if self.pose is not None and self.pose_map is not None:
            raise BootCompError("Both a pose photo and a pose map were given. Give only one of them.")

    @property
    def categories(self) -> list[str]:
        return [category for category, _ in self.garments]

    def pictures(self, size: Sampling, fit: Fit) -> list[Image.Image]:
        return [
            reduced(fit_image(load_image(picture), size.height, size.width, fit), size.reference_size(category))
            for category, picture in self.garments
        ]

    def worded(self, template: str) -> str:
        return outfit_prompt(self.categories, template) if self.prompt is None else self.prompt

    @property
    def kind(self) -> tuple[bool, bool, bool]:
        """Outfits of one kind can share a batch."""
        return self.person is not None, self.pose is not None or self.pose_map is not None, self.face is not None

    @property
    def needs(self) -> list[str]:
        """The fields of `Extras` whose models it uses."""
        _, is_posed, has_face = self.kind
        uses = {
            "parser": self.pose is not None or (self.person is not None and self.mask is None),
            "pose_estimator": self.pose is not None,
            "controlnet": is_posed,
            "ip_adapter": has_face,
            "image_encoder": has_face,
        }
        return [name for name in uses if uses[name]]
