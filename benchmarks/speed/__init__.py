"""Times the models beside a restatement of the authors' code. See docs/performance.md."""
