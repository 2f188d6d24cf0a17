"""The paper's prompts."""

from collections.abc import Iterable


def product_prompt(category: str) -> str:
    """What the decomposer is asked to draw (Section 3.1)."""
    return f"A product photo of {category}"


def garment_prompt(category: str) -> str:
    """What the encoder is told about a garment (Section 3.2)."""
    return f"A photo of {category}"


def outfit_prompt(categories: Iterable[str]) -> str:
    """What the generator is asked for when only the categories are known (Section 4.1)."""
    return f"A model wearing {' and '.join(categories)}"
