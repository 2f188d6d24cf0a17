load_from:
  - python_module:
      module_name: bootcomp_pipeline.definitions
      location_name: bootcomp
