# `source env.sh` makes `dagster` and `bootcomp` use this project, except inside another project's folder.
BOOTCOMP_PROJECT="$(CDPATH= cd -- "$(dirname -- "${BASH_SOURCE:-$0}")" >/dev/null && pwd)"
export BOOTCOMP_PROJECT BOOTCOMP_SOURCED="$BOOTCOMP_PROJECT:$PWD"
export DAGSTER_HOME="$BOOTCOMP_PROJECT/dagster_home${BOOTCOMP_BROKER:+/cluster}"
export DAGSTER_CLI_ASSET_MATERIALIZE_MODULE_NAME=bootcomp_pipeline.definitions
export DAGSTER_SENSOR_GRPC_TIMEOUT_SECONDS=3600  # listing a large source can take minutes
export PATH="$BOOTCOMP_PROJECT/.venv/bin:$PATH"
