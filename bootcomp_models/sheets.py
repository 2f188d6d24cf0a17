"""Pictures laid out in rows."""

from collections.abc import Sequence

from PIL import Image

from bootcomp_models.images import WHITE, fit_image


def contact_sheet(rows: Sequence[Sequence[Image.Image]]) -> Image.Image:
    """Every cell has the size of the first picture."""
    width, height = rows[0][0].size
    sheet = Image.new("RGB", (width * max(map(len, rows)), height * len(rows)), WHITE)
    for y, row in enumerate(rows):
        for x, picture in enumerate(row):
            sheet.paste(fit_image(picture, height, width), (x * width, y * height))
    return sheet
