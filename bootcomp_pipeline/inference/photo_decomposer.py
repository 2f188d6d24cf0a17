"""Takes photos apart, outside the pipeline: their segments, the product views, and the distances between them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import batched, chain, islice, tee
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from bootcomp_models.errors import NobodyFound, UnreadableImage
from bootcomp_models.files import checkpoint
from bootcomp_models.files.label_maps import load_mask, load_oriented, turned_to_match
from bootcomp_models.images import fit_image, fit_labels, settled_fit
from bootcomp_models.keys import file_key, seed_of
from bootcomp_models.text.categories import LabelIds, stand_in
from bootcomp_pipeline.assets.decomposition_model import DecompositionModel
from bootcomp_pipeline.inference.category_names import LearntCategories
from bootcomp_pipeline.inference.setup import overridden, weights_stamp
from bootcomp_pipeline.project.weights import Weights, public_name
from bootcomp_pipeline.startup import importing

if TYPE_CHECKING:
    from bootcomp_models.diffusion.decomposer import Decomposer
    from bootcomp_models.perception.main_person import MainPersonParser
    from bootcomp_models.perception.scorer import Scorer
    from bootcomp_models.perception.segments import Segment

Request = tuple["Segment", int]  # and the seed to draw it with


@dataclass(frozen=True)
class ProductView:
    image: Image.Image
    seed: int
    distance: float


@dataclass(frozen=True)
class Part:
    category: str
    segment: Image.Image
    views: list[ProductView]  # none, if the decomposer had no pairs of this category


@dataclass(frozen=True)
class _Segmented:
    segments: Sequence[Segment] = ()
    requests: Sequence[Request] = ()
    problem: UnreadableImage | None = None


class PhotoDecomposer:
    """Loads its models when it is first used. `options` are those of `bootcomp decompose`."""

    def __init__(self, weights: Weights, options: Mapping[str, Any]) -> None:
        self._weights, self._options, self._settings = weights, options, weights.project.settings
        self._model = DecompositionModel(weights).model()
        own = checkpoint.decomposer_sampling(self._model)
        is_given = options.get("checkpoint")
        self._sampling = overridden(own if is_given else self._settings.decomposition.sampling.trained_as(own), options)
        self._known = checkpoint.learnt_categories(self._model, checkpoint.DECOMPOSER)
        is_known = weights.project.exists or checkpoint.has_card(self._model, checkpoint.DECOMPOSER)
        if options.get("category") and is_known and not options.get("categories_as_typed"):
            learnt = LearntCategories("decomposer", self._known, self._settings.categories)
            self._options = {**options, "category": learnt(options["category"])}
        self._fit = checkpoint.learnt_fit(self._model, checkpoint.DECOMPOSER) if is_given else self._settings.corpus.fit
        self.recipe = {
            "decomposer": public_name(self._model.name),
            "sampling": self._sampling.outcome(),
            "scorer": public_name(weights.scorer_name),
        }

    @cached_property
    def whole_recipe(self) -> dict[str, Any]:
        """All that decides a result besides the photo, at any precision."""
        options, settings = self._options, self._settings
        return {
            **self.recipe,
            **{name: public_name(getattr(settings.models, name)) for name in ("base", "vae", "parser")},
            **{name: options.get(name) for name in ("category", "views", "seed")},
            "mask": options.get("mask") and file_key(options["mask"]),
            "weights_stamp": weights_stamp(self._model.files([checkpoint.DECOMPOSER])),
            "fit": self._fit,
            **({"detector": public_name(settings.models.detector)} if settings.models.detector else {}),
            **(
                {"parser": self._weights.of("models.parser")}
                if self._weights.trains_parser and not options.get("mask")
                else {}
            ),
            "least_area": settings.corpus.least_area,
        }

    @cached_property
    def models(self) -> tuple[MainPersonParser | None, Decomposer, Scorer]:
        with importing():
            from bootcomp_models.diffusion.decomposer import Decomposer
            from bootcomp_models.runtime.loading import tune_process
            from bootcomp_pipeline.assets.dreamsim_scores.worker import load_scorer
            from bootcomp_pipeline.assets.parsed_segments.worker import load_parser

        tune_process()
        weights, settings, parser = self._weights, self._settings, None
        if not self._options.get("mask"):
            parser = load_parser(weights, None, self._sampling, self._fit)
        scorer, dtype = load_scorer(weights), self._options.get("dtype") or settings.compute.dtype
        decomposer = Decomposer.from_pretrained(
            self._model, weights.base, weights.vae, dtype=dtype, **vars(self._sampling)
        )
        return parser, decomposer, scorer

    def _segments(self, path: Path) -> list[Segment]:
        from bootcomp_models.perception.segments import cut_segments

        (original, orientation), parser = load_oriented(path), self.models[0]
        height, width = self._sampling.height, self._sampling.width
        photo = fit_image(original, height, width, fit := settled_fit(self._fit, original.size, height, width))
        ids: LabelIds
        if parser:
            (labels,), ids = parser([parser.prepare(original)]), parser.parser.ids
            if isinstance(labels, UnreadableImage):
                raise labels
        else:
            mask = turned_to_match(load_mask(self._options["mask"]), original, orientation, "its mask")
            labels, ids = fit_labels(mask, height, width, fit), {self._options["category"]: (1,)}
        if not (segments := cut_segments(photo, labels, ids, self._settings.corpus.least_area)):
            raise NobodyFound if parser else UnreadableImage("its mask is empty")
        return segments

    def _asked_as(self, segment: Segment) -> str:
        return stand_in(segment.category, self._known) if self._settings.categories.has_layers else segment.category

    def _prepare(self, path: Path) -> _Segmented:
        try:
            segments = self._segments(path)
        except UnreadableImage as error:
            return _Segmented(problem=error)
        first = seed_of(file_key(path)) if (seed := self._options.get("seed")) is None else seed
        asked = [each for each in segments if self._options.get("mask") or self._asked_as(each) in self._known]
        return _Segmented(segments, [(each, first + n) for each in asked for n in range(self._options.get("views", 1))])

    def _draw(self, requests: Sequence[Request]) -> list[ProductView]:
        (_, decomposer, scorer), (segments, seeds) = self.models, zip(*requests, strict=True)
        drawn = decomposer([replace(each, category=self._asked_as(each)) for each in segments], seeds)
        return [*map(ProductView, drawn, seeds, scorer([each.image for each in segments], drawn), strict=True)]

    def __call__(self, photos: Iterable[Path]) -> Iterator[list[Part] | UnreadableImage]:
        """Each photo's parts, or why it has none. Garments of several photos share a batch."""
        device, sampling = self.models[1].backbone.device, self._sampling
        from bootcomp_models.runtime.batching import each_or_error, full_batch, overlapped

        size = self._settings.compute.batch_size or full_batch(device, sampling.height, sampling.width)
        ahead, cuts = tee(map(self._prepare, photos))
        batches = batched((request for cut in ahead for request in cut.requests), size)
        views = chain.from_iterable(overlapped(partial(each_or_error, self._draw), batches, device))
        for cut in cuts:
            parts = {each.category: Part(each.category, each.image, []) for each in cut.segments}
            problem = cut.problem
            for (segment, _), view in zip(cut.requests, islice(views, len(cut.requests)), strict=True):
                if isinstance(view, ProductView):
                    parts[segment.category].views.append(view)
                else:
                    problem = view
            yield problem or [*parts.values()]
