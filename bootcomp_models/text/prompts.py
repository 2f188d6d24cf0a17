"""The paper's prompts. Other domains replace them through the sampling settings."""

from collections.abc import Iterable

from bootcomp_models.errors import BootCompError

PRODUCT, GARMENT, OUTFIT = "A product photo of {category}", "A photo of {category}", "A model wearing {categories}"

WORN, ALONE, NEITHER = "worn", "product", "neither"
# What the classifier compares a shop's picture with, to tell which kind it is.
SHOTS = {
    "a photo of a person wearing clothes": WORN,
    "a fashion model posing": WORN,
    "a model wearing a garment on a white background": WORN,
    "a woman wearing a top": WORN,
    "a man wearing an outfit": WORN,
    "a close-up of shoes on a person's feet": WORN,
    "a product photo of a garment on a white background": ALONE,
    "a piece of clothing laid flat": ALONE,
    "clothes on a hanger": ALONE,
    "a product photo of shoes": ALONE,
    "a product photo of a bag": ALONE,
    "a product photo of a hat": ALONE,
    "a product photo of sunglasses": ALONE,
    "a size chart with a table of numbers": NEITHER,
    "a blank image": NEITHER,
    "a macro photo of fabric texture": NEITHER,
}

LONGEST_PROMPT = 10_000  # characters. Shopping feeds allow a description of half that.


def check_prompt_length(prompt: str) -> None:
    if len(prompt) > LONGEST_PROMPT:
        raise BootCompError(f"Shorten the prompt to {LONGEST_PROMPT:,} characters. It has {len(prompt):,}.")


def well_formed(text: str) -> str:
    """Half an emoji, or a byte that was not text, becomes the replacement character."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def product_prompt(category: str, template: str = PRODUCT) -> str:
    """What the decomposer is asked to draw (Section 3.1)."""
    return template.replace("{category}", category)


def garment_prompt(category: str, template: str = GARMENT) -> str:
    """What the encoder is told about a garment (Section 3.2)."""
    return template.replace("{category}", category)


def outfit_prompt(categories: Iterable[str], template: str = OUTFIT) -> str:
    """What the generator is asked for when only the categories are known (Section 4.1)."""
    return template.replace("{categories}", " and ".join(categories))
