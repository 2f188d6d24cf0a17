"""How an asset is declared, and how its work is kept incremental. It knows no asset by name, and has no Dagster."""

from bootcomp_pipeline.lineage.asset import Asset, Before, View
from bootcomp_pipeline.lineage.diffusion_models import DiffusionAsset
from bootcomp_pipeline.lineage.models import ModelAsset
from bootcomp_pipeline.lineage.run import Run
from bootcomp_pipeline.lineage.sets import SetAsset
from bootcomp_pipeline.lineage.stage import RowAsset, Stage
from bootcomp_pipeline.lineage.status import CURRENT, MISSING, STALE, Forecast, Result, Status
