"""Tau, the filter's threshold, and its spelling as a partition key."""

from bootcomp_models.errors import BootCompError

PARTITIONS = "tau"
NO_FILTERING = 1.0


def parse_tau(text: str | float) -> float:
    try:
        tau = float(text)
    except ValueError:
        tau = float("nan")
    if not 0 < tau <= NO_FILTERING:
        raise BootCompError(f"Tau must be a number above 0 and at most 1, such as 0.4, not '{text}'.")
    return tau


def tau_key(text: str | float) -> str:
    """The shortest spelling, so that 0.40 and 0.4 are one tau."""
    return repr(parse_tau(text)).removesuffix(".0")
