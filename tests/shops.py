"""A small project over a catalogue that tests can edit, with workers that run in the test's own process."""

import time
from contextlib import contextmanager
from unittest.mock import patch

import dagster as dg
import tomlkit
from accelerate.state import AcceleratorState
from typer.testing import CliRunner

from bootcomp_models.world.cast import resident
from bootcomp_models.world.drawing import draw_product
from bootcomp_pipeline import Library
from bootcomp_pipeline.assets.catalog import ASSETS
from bootcomp_pipeline.cli import app
from bootcomp_pipeline.orchestration import launching
from bootcomp_pipeline.orchestration.definitions import definitions_for
from bootcomp_pipeline.orchestration.dry_run import by_asset, forecast
from bootcomp_pipeline.orchestration.instance import QUIET, open_instance
from bootcomp_pipeline.orchestration.request import Request
from bootcomp_pipeline.orchestration.run import run
from bootcomp_pipeline.orchestration.sensors import sensors_for
from bootcomp_pipeline.orchestration.statuses import Statuses
from bootcomp_pipeline.project import settings_file
from bootcomp_pipeline.project.project import Project
from bootcomp_pipeline.workers.jobs import perform
from tests.commands import computed
from tests.pictures import person, put


@contextmanager
def workers_in_process():
    """Saves the seconds that each worker takes to start. Yields the jobs that were launched, with their sizes."""
    launched = []

    def launch(_, task):
        launched.append((task.job, len(task.inputs)))
        started = time.monotonic()
        try:
            facts = perform(task)
        finally:
            AcceleratorState._reset_state(reset_partial_state=True)
        return {**facts, "seconds": time.monotonic() - started}

    with patch.object(launching, "launch", launch):
        yield launched


class Shop:
    def __init__(self, root, launched=None):
        self.root, self.launched, self.cursors = root, launched, {}

    @classmethod
    def create(cls, root, tiny):
        shop = cls(root)
        training = {"steps": 2, "batch_size": 2, "mixed_precision": "no", "optimizer": "adam", "learning_rate": 1e-4}
        modules = {"training": training, "sampling": {"steps": 2}}
        judges = {"dino_model": str(tiny("dinov2")), "fid_model": str(tiny("dinov2")), "feature_size": 0, "outfits": 2}
        values = {
            "preset": "smoke",
            "sources": ["source/list.csv"],
            "models": {"lpips": str(tiny("alexnet"))},
            "corpus": {"shards": 3},
            "automation": {"retrain": False},
        }
        put(
            root / "bootcomp.toml",
            tomlkit.dumps({**values, "decomposition": modules, "composition": modules, "evaluation": judges}),
        )
        put(root / "source/list.csv", "person,garment,category,caption,split\n")
        for n in range(8):
            shop.add(f"p{n}", sells=n % 3, split="train" if n < 6 else "test")
        return shop

    def photo(self, name):
        return self.root / "source" / f"{name}.png"

    def add(self, name, sells=None, split="train"):
        """`sells` is the place in the outfit of the garment that has a product photo."""
        put(self.photo(name), person(name))
        product = category = ""
        if sells is not None:
            garment = resident(name).outfit[sells]
            put(self.root / "source" / (product := f"{name}-product.png"), draw_product(garment).image)
            category = garment.category
        with (self.root / "source/list.csv").open("a") as file:
            file.write(f"{name}.png,{product},{category},The caption of {name}.,{split}\n")

    def remove(self, name):
        file = self.root / "source/list.csv"
        file.write_text(
            "".join(line for line in file.read_text().splitlines(True) if not line.startswith(f"{name}.png"))
        )

    def set(self, *assignments):
        file = self.root / "bootcomp.toml"
        file.write_text(
            tomlkit.dumps(settings_file.with_assignments(tomlkit.loads(file.read_text()).unwrap(), assignments))
        )

    @property
    def project(self):
        return Project.open(self.root)

    @property
    def library(self):
        return Library(self.root)

    def run(self, until=None, taus=()):
        """What was computed, by asset. `self.said` is what was printed."""
        self.said = []
        return computed(run(self.project, Request(self.project, until, taus), self.said.append).counts)

    def dry_run(self, until=None, taus=()):
        return {
            name: each
            for name, each in by_asset(forecast(self.project, Request(self.project, until, taus))).items()
            if each["why"]
        }

    def status(self, asset, tau=None):
        return Statuses(self.project)(ASSETS[asset], tau)

    def command(self, *arguments, input=None):
        result = CliRunner().invoke(app, [*map(str, arguments)], input, {"BOOTCOMP_PROJECT": str(self.root)}, False)
        return result.stdout

    def add_tau(self, text):
        with open_instance(self.project) as instance:
            instance.add_dynamic_partitions("tau", [text])

    def tau_keeping(self, photos):
        worst = self.library.garments().join(
            self.library.photos().filter(split="train"), left_on="photo", right_on="key"
        )
        worst = worst.group_by("photo").max()["distance"].sort()
        return repr((worst[photos - 1] + worst[photos]) / 2)

    def tick(self, *sensors):
        """Returns the runs that these sensors ask for."""
        definitions, requests = definitions_for(self.project, *sensors_for(self.project)), []
        with dg.DagsterInstance.from_config(str(self.project.dagster_home)) as instance:
            for name in sensors:
                options = {"definitions": definitions, "resources": definitions.resources}
                with dg.build_sensor_context(
                    cursor=self.cursors.get(name), instance_ref=instance.get_ref(), **options
                ) as context:
                    tick = definitions.resolve_sensor_def(name).evaluate_tick(context)
                self.cursors[name], self.skip_message = tick.cursor, tick.skip_message
                for event in tick.asset_events:
                    instance.report_runless_asset_event(event)
                requests += tick.run_requests
        return requests

    def daemon(self):
        """Ticks both sensors and runs their requests, until they rest. Returns the steps, marked if they failed."""
        job, steps, quiet = definitions_for(self.project).resolve_implicit_global_asset_job_def(), [], 0
        with dg.DagsterInstance.from_config(str(self.project.dagster_home)) as instance:
            while (quiet := quiet + 1) <= 2:
                for request in self.tick("watch_sources", "refresh"):
                    options = {"asset_selection": request.asset_selection, "tags": request.tags}
                    result = job.execute_in_process(QUIET, instance, tau := request.partition_key, False, **options)
                    steps.append(
                        request.asset_selection[0].path[0] + f" [{tau}]" * bool(tau) + " failed" * (not result.success)
                    )
                    self.last_failure, quiet = (
                        result.get_step_failure_events() or getattr(self, "last_failure", None),
                        0,
                    )
                    assert len(steps) < 40
        return steps
