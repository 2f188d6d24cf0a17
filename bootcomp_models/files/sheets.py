"""Pictures laid out in rows."""

from collections.abc import Sequence

from PIL import Image, ImageDraw

from bootcomp_models.images import WHITE, fit_image


def contact_sheet(rows: Sequence[Sequence[Image.Image]]) -> Image.Image:
    """Every cell has the size of the first picture."""
    width, height = rows[0][0].size
    sheet = Image.new("RGB", (width * max(map(len, rows)), height * len(rows)), WHITE)
    for y, row in enumerate(rows):
        for x, picture in enumerate(row):
            sheet.paste(fit_image(picture, height, width), (x * width, y * height))
    return sheet


def captioned(picture: Image.Image, caption: str) -> Image.Image:
    cell = Image.new("RGB", (picture.width, picture.height + 20), WHITE)
    cell.paste(picture)
    ImageDraw.Draw(cell).text((cell.width / 2, picture.height + 10), caption, "black", anchor="mm", font_size=12)
    return cell
