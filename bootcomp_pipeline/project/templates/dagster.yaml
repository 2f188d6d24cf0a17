telemetry:
  enabled: false
nux:
  enabled: false

# Sensors run in parallel, so that a slow scan of the sources does not delay the refresh sensor.
sensors:
  use_threads: true
  num_workers: 2
retention:
  sensor:
    purge_after_days:
      skipped: 1

# A step in the "devices" pool uses all the project's GPUs, so only one such step runs at a time.
concurrency:
  pools:
    default_limit: 1
    granularity: op
