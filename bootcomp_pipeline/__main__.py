"""`python -m bootcomp_pipeline` is the `bootcomp` command."""

from bootcomp_pipeline.cli import main

main()
