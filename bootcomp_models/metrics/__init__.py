"""The paper's metrics (Section 4.1). docs/evaluation.md gives each definition."""
