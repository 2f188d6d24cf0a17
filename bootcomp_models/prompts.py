"""The paper's prompts. Other domains replace them through the sampling settings."""

from collections.abc import Iterable

PRODUCT, GARMENT, OUTFIT = "A product photo of {category}", "A photo of {category}", "A model wearing {categories}"


def product_prompt(category: str, template: str = PRODUCT) -> str:
    """What the decomposer is asked to draw (Section 3.1)."""
    return template.replace("{category}", category)


def garment_prompt(category: str, template: str = GARMENT) -> str:
    """What the encoder is told about a garment (Section 3.2)."""
    return template.replace("{category}", category)


def outfit_prompt(categories: Iterable[str], template: str = OUTFIT) -> str:
    """What the generator is asked for when only the categories are known (Section 4.1)."""
    return template.replace("{categories}", " and ".join(categories))
