"""The filter (BootComp, Eq. 2 and Appendix B): a photo is kept when every one of its garments is nearer than tau."""

from collections.abc import Callable
from functools import cached_property

import polars as pl

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.assets.dreamsim_scores import DreamsimScores
from bootcomp_pipeline.assets.filtered_multi_garment_set import tau_scorer
from bootcomp_pipeline.assets.filtered_multi_garment_set.ablations import varied
from bootcomp_pipeline.assets.human_photos import HumanPhotos
from bootcomp_pipeline.assets.parsed_segments import ParsedSegments
from bootcomp_pipeline.lineage import CURRENT, STALE, Before, Forecast, Result, Run, SetAsset, Stage, Status, recipes
from bootcomp_pipeline.project.taus import NO_FILTERING, Arm
from bootcomp_pipeline.store.tables import PHOTOS, TAU_SCORERS, TRAIN, TRAINING_SETS

_NEARLY_ALL = 0.8


def passes(column: str, tau: float) -> pl.Expr:
    """A garment that could not be drawn or scored has no distance, and passes no tau."""
    return pl.col(column).is_not_null() if tau == NO_FILTERING else (pl.col(column) < tau).fill_null(False)


def judge(by_segment: pl.DataFrame, tau: float) -> pl.DataFrame:
    """A row for each photo. `worst` is null if one of its garments could not be drawn or scored, and it is not kept."""
    distance = pl.col("distance")
    photos = (
        by_segment.sort("photo", "category")
        .group_by("photo", maintain_order=True)
        .agg(
            segments="segment",
            references="garment",
            categories="category",
            distances=distance,
            worst=pl.when(distance.null_count() == 0).then(distance.max()),
        )
    )
    return photos.with_columns(kept=passes("worst", tau))


def single_garment_warning(kept: pl.DataFrame) -> str | None:
    singles = int((kept["references"].list.len() == 1).sum())
    if not singles or singles < _NEARLY_ALL * len(kept):
        return None
    return (
        f"{singles} of the {len(kept)} kept outfits have only one garment, so the encoder will not learn to combine "
        "several. A garment is used only if its category has product pairs and is found in the photo. Add pairs or "
        "masks for more categories, or set models.decomposer to a checkpoint that knows them."
    )


class FilteredMultiGarmentSet(SetAsset):
    """A training photo with all its garments, if each product view is nearer to its segment than tau."""

    group, by, upstream, table = "decomposition", "tau", (DreamsimScores,), TRAINING_SETS
    tables, checks = (TAU_SCORERS,), ("outfits_have_several_garments",)

    @property
    def uses_devices(self) -> bool:
        return self.settings.decomposition.second_chances > 0

    def ingredients(self) -> dict[str, int]:
        return {"second_chances": self.settings.decomposition.second_chances}

    def outfits_have_several_garments(self) -> str | None:
        """Warns when nearly all the kept photos have only one garment."""
        return single_garment_warning(self.last_made) if self.head else None

    def training_photos(self) -> pl.DataFrame:
        return self.store.read(PHOTOS, ["key", "split"]).filter(split=TRAIN).select(photo="key")

    def _judged(self, fill: Callable[[Stage], object]) -> pl.DataFrame:
        """A garment that fails is drawn again with another seed, up to the number of second chances.

        It takes the first attempt that passes, so a tau's set does not depend on which other taus have run.
        """
        scores, tau = self.of(DreamsimScores), Arm.of(self.tau).tau
        self.of(ParsedSegments).complete_rows()
        best = scores.by_segment().join(self.training_photos(), on="photo", how="semi")
        for attempt in range(1, self.settings.decomposition.second_chances + 1) if tau != NO_FILTERING else ():
            if (failed := best.filter(~passes("distance", tau))["segment"]).is_empty():
                break
            again = scores.scoring(scores.garments.attempt(attempt, failed))
            for stage in (again.garments, again):
                stage.not_made = self.not_made  # type: ignore[method-assign]  # only this asset asks for these rows
                fill(stage)
            tried = pl.concat([best, again.by_segment()])
            best = tried.sort("distance", nulls_last=True, maintain_order=True).unique("segment", keep="first")
        return judge(best, tau)

    @cached_property
    def verdicts(self) -> pl.DataFrame:
        """The training photos that have any garment, judged. Raises if a second chance is still to be drawn."""
        return self._judged(lambda _: None)

    @cached_property
    def members(self) -> pl.DataFrame:
        tau_scorer.require_chosen(self)
        if self.verdicts["kept"].any():
            kept = varied(self, self.verdicts.filter("kept"))
            return kept.select("photo", "references", "categories", target="photo")
        if (worst := self.verdicts["worst"].drop_nulls()).is_empty():
            raise BootCompError(
                "No training photo has a garment that the decomposer can draw, so there is nothing to filter.\n"
                "See `bootcomp status`: the photos may all be test photos, or the parser may have found nobody."
            )
        shares = {"least": 0, "25%": 0.25, "median": 0.5, "75%": 0.75, "greatest": 1}
        spread = ", ".join(f"{name} {worst.quantile(share):.3f}" for name, share in shares.items())
        cure = (
            "Set a tau above the least in bootcomp.toml" if self.tau == self.project.tau else "Try one above the least"
        )
        raise BootCompError(
            f"Tau {self.tau} keeps none of the {len(self.verdicts)} photos. "
            f"The distances of their worst garments, by {self.weights.scorer_name}, are: {spread}.\n{cure}; 1 keeps "
            f"every photo. If this tau is still listed then, `bootcomp taus --remove {self.tau}` removes it."
        )

    @property
    def _origin(self) -> dict[str, str]:
        return {"scorer": self.weights.scorer_name, "scores": next(iter(self.of(DreamsimScores).recipes))}

    def compare(self) -> Status:
        status = super().compare()
        if (
            status.state == CURRENT
            and recipes.look_up(self.store, status.wanted).get("scores") != self._origin["scores"]
        ):
            status.state, status.why = STALE, "scorer changed"
        return status

    def make(self, run: Run) -> Result:
        tau_scorer.require_chosen(self)
        self.verdicts = self._judged(run.fill)
        result = super().make(run)
        recipes.record(self.store, {result.version: {"tau": self.tau, **self._origin}})
        tau_scorer.choose(self)
        result.metadata |= {
            "dropped": len(self.verdicts) - len(self.members),
            "worst distances": self.verdicts["worst"],
        }
        return result

    def forecast(self, status: Status, before: Before) -> Forecast:
        photos = before(HumanPhotos)
        return self.remade(status, self.after(before), photos.computed + (status.rows or photos.reused))
