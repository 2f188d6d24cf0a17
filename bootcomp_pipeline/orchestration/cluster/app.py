"""The Celery app, which workers load as `bootcomp_pipeline.orchestration.cluster.app`."""

import os

from dagster_celery.make_app import make_app
from dagster_celery.tasks import create_task

from bootcomp_pipeline.project.project import BROKER

# A busy worker must not hold a second shard that an idle one could take. Redis would hand out again any that is
# unacknowledged after an hour, but lost shards are found by `spreading`, so let it wait for a month.
SETTINGS = {
    "worker_prefetch_multiplier": 1,
    "task_acks_late": True,
    "broker_transport_options": {"visibility_timeout": 30 * 86400, "max_retries": 3},
}

app = make_app({"broker": os.environ.get(BROKER), "backend": os.environ.get(BROKER), "config_source": SETTINGS})
create_task(app)
