"""One loader gives the same garment however the picture was saved."""

import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms
from pillow_heif import register_heif_opener

from bootcomp_models.errors import UnreadableImage
from bootcomp_models.files.label_maps import load_label_map, load_mask
from bootcomp_models.images import fit_image, fit_labels, load_image
from bootcomp_models.perception.segments import cut_segments, framing_box
from bootcomp_models.world.cast import resident
from bootcomp_models.world.drawing import draw_person

register_heif_opener()

DRAWING = draw_person(resident("someone"))
PHOTO = DRAWING.image.resize((288, 384))


def saved(image, format, **options):
    image.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def error(image, want=PHOTO):
    assert (image.mode, image.size) == ("RGB", want.size)
    return np.abs(np.asarray(image, dtype=int) - np.asarray(want)).mean()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP"])
def test_every_format_opens_whatever_the_file_is_called(tmp_path, format):
    (path := tmp_path / "ein Bild (1).DAT").write_bytes(
        saved(PHOTO, format, quality=95) if format != "TIFF" else saved(PHOTO, format)
    )
    assert error(load_image(path)) < 3


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF"])
@pytest.mark.parametrize(("orientation", "turn"), [(3, 180), (6, 90), (8, 270)])
def test_an_exif_rotation_is_undone(format, orientation, turn):
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert error(load_image(saved(PHOTO.rotate(turn, expand=True), format, exif=exif.tobytes()))) < 4


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_laid_on_white(mode):
    image = Image.new("RGBA", (4, 1), (0, 0, 0, 0))
    image.putpixel((1, 0), (40, 40, 40, 255))
    data = saved(image.quantize(2) if mode == "P" else image.convert(mode), "PNG")
    assert np.asarray(load_image(data))[0, :2].tolist() == [[255] * 3, [40] * 3]


def test_cmyk_grey_and_sixteen_bits_keep_their_colours():
    assert error(load_image(saved(PHOTO.convert("CMYK"), "JPEG", quality=95))) < 3
    grey = PHOTO.convert("L")
    deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    for data in (saved(grey, "PNG"), saved(deep, "PNG"), saved(deep, "TIFF")):
        assert error(load_image(data), grey.convert("RGB")) == 0


def test_a_colour_profile_is_applied_and_not_passed_on():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    other = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")  # other primaries
    swapped = Image.fromarray(np.asarray(PHOTO)[..., ::-1])
    image = load_image(saved(swapped, "PNG", icc_profile=other))
    assert error(image) < 1 < error(swapped)
    assert image.info == {}


def png_header(width, height):
    chunk = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\r" + chunk + struct.pack(">I", zlib.crc32(chunk)) + b"\0\0\0\0IDAT"


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"just text", "not a JPEG"),
        (saved(PHOTO, "JPEG")[:3000], "truncated"),
        (png_header(20_000, 20_000), "more than 260 megapixels"),
        (png_header(90_000, 90_000), "more than 260 megapixels"),
        (png_header(16_320, 12_240), "truncated"),  # a phone's largest photo passes the limit
    ],
    ids=["text", "cut short", "large", "huge", "phone"],
)
def test_a_bad_picture_is_refused_with_the_reason(data, reason):
    with pytest.raises(UnreadableImage, match=reason):
        load_image(data)


@given(width=st.integers(1, 300), height=st.integers(1, 300))
def test_padding_keeps_proportions_and_labels_aligned(width, height):
    dark = np.asarray(fit_image(Image.new("RGB", (width, height)), 64, 48))[..., 0] == 0
    assert np.array_equal(dark, fit_labels(Image.new("L", (width, height), 1), 64, 48))
    across, down = dark.any(axis=0).sum(), dark.any(axis=1).sum()
    assert across == 48 or down == 64
    assert abs(across * height - down * width) <= max(width, height)


def test_a_palette_label_map_keeps_its_values_and_a_converted_one_is_refused():
    labels = Image.fromarray(DRAWING.labels)
    labels.putpalette(np.random.default_rng(0).integers(30, 255, 768, np.uint8).tobytes())
    assert np.array_equal(load_label_map(saved(labels, "PNG"), 18), DRAWING.labels)
    for mode, reason in ("RGB", "saved as RGB"), ("L", "to grey destroys"):
        with pytest.raises(UnreadableImage, match=reason):
            load_label_map(saved(labels.convert(mode), "PNG"), 18)


def test_masks_of_every_kind_agree_and_other_pictures_are_refused():
    want = np.kron(DRAWING.labels > 0, np.ones((3, 3), np.uint8))
    white = Image.fromarray(want * 255)
    red = Image.fromarray(want[..., None] * np.array([128, 0, 0], np.uint8)).quantize(2)
    assert np.array_equal(load_mask(saved(red, "PNG")), want)
    assert not np.any(load_mask(saved(Image.new("L", (4, 4)), "PNG")))
    cut_out = PHOTO.copy()
    cut_out.putalpha(white)
    for data in (
        saved(each, "PNG") for each in (white, white.convert("1"), white.convert("RGB"), Image.fromarray(want), cut_out)
    ):
        assert np.array_equal(load_mask(data), want)
    assert (np.asarray(load_mask(saved(white, "JPEG"))) != want).mean() < 0.001
    for other in (PHOTO, Image.fromarray(DRAWING.labels)):
        with pytest.raises(UnreadableImage, match="not a mask"):
            load_mask(saved(other, "PNG"))


@given(st.lists(st.tuples(st.integers(0, 63), st.integers(0, 47)), min_size=1, max_size=5))
def test_a_segments_box_holds_its_garment_and_stays_in_the_photo(points):
    mask = np.zeros((64, 48), bool)
    mask[*zip(*points, strict=True)] = True
    left, top, right, bottom = framing_box(mask)
    assert 0 <= left <= right < 48
    assert 0 <= top <= bottom < 64
    assert mask[top : bottom + 1, left : right + 1].sum() == mask.sum()


def test_specks_neither_make_a_segment_nor_widen_one():
    labels = np.zeros((128, 96), np.uint8)
    labels[40:80, 30:60], labels[0, 0], labels[100, 90] = 4, 4, 1
    (segment,) = cut_segments(DRAWING.image, labels, least_area=0.0005)
    assert (segment.category, segment.box) == ("upper garment", (30, 40, 59, 79))
    assert len(cut_segments(DRAWING.image, labels)) == 2
    assert cut_segments(DRAWING.image, np.zeros_like(labels)) == []
