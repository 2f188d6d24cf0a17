telemetry:
  enabled: false
nux:
  enabled: false

# A step in the "devices" pool uses every device that the project is given, so one runs at a time.
concurrency:
  pools:
    default_limit: 1
    granularity: op
