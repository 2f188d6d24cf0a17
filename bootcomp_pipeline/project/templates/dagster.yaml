telemetry:
  enabled: false
nux:
  enabled: false

# A long look at the sources must not delay the sensor that refreshes.
sensors:
  use_threads: true
  num_workers: 2
retention:
  sensor:
    purge_after_days:
      skipped: 1

# A step in the "devices" pool uses every device that the project is given, so one runs at a time.
concurrency:
  pools:
    default_limit: 1
    granularity: op
