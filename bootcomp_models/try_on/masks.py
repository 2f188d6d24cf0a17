"""Which pixels of a person to repaint for new garments. Does not import torch.

A mask in the old garment's outline would force that outline on the new one. So each category gets a box around all that
it could cover, less the head and the garments that stay.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from bootcomp_models.errors import UnreadableImage
from bootcomp_models.files.label_maps import Mask
from bootcomp_models.text.categories import (
    ARM,
    BAG,
    BODY,
    DRESS,
    FACE,
    HAIR,
    HAT,
    LEG,
    OUTERWEAR,
    PANTS,
    SCARF,
    SHOES,
    SKIRT,
    SUNGLASSES,
    UPPER,
    slot_of,
    stand_in,
)

_MARGIN = 0.035  # of the person's height
_LOWER = (PANTS, SKIRT, DRESS)
# What a new garment takes the place of, and the bare limbs that it may come to cover.
_REPLACES = {UPPER: (UPPER, OUTERWEAR, DRESS), PANTS: _LOWER, SKIRT: _LOWER, DRESS: (UPPER, OUTERWEAR, *_LOWER)}
_LIMBS = {UPPER: (ARM,), OUTERWEAR: (ARM, UPPER), PANTS: (LEG,), SKIRT: (LEG,), DRESS: (ARM, LEG)}
# Room for what the person may not be wearing yet: left, top, right and bottom, as shares of the head or of the person.
_BY_HEAD = {HAT: (-0.4, -0.45, 1.4, 0.35), SUNGLASSES: (0, 0.25, 1, 0.75), SCARF: (-0.3, 0.85, 1.3, 2.0)}
_BY_PERSON = {SHOES: (0, 0.82, 1, 1), BAG: (0.65, 0.5, 1.15, 0.8)}
_WORN_OVER = (HAT, SUNGLASSES, SCARF, BAG)


def _part_of_box(mask: Mask, shares: Sequence[float] = (0, 0, 1, 1)) -> Mask:
    part = np.zeros_like(mask)
    if box := Image.fromarray(mask).getbbox():
        corners = np.add(box[:2], np.reshape(shares, (2, 2)) * np.subtract(box[2:], box[:2]))
        left, top, right, bottom = corners.round().clip(0).astype(int).ravel()
        part[top:bottom, left:right] = True
    return part


def parts_of_skin(skin: Mask, clothes: Mask) -> dict[str, Mask]:
    """For labels that say only "skin". The face is above the clothes, and the legs begin below their middle."""
    rows, worn = np.arange(len(skin))[:, None], np.flatnonzero(clothes.any(axis=1))
    top, bottom = (worn[0], worn[-1]) if len(worn) else (len(skin), len(skin))
    islands, _ = ndimage.label(skin & (rows >= top))
    starts = np.array([0, *(each[0].start for each in ndimage.find_objects(islands))])
    legs = skin & (starts > top + 0.45 * (bottom - top))[islands]
    return {FACE: skin & (rows < top), LEG: legs, ARM: skin & (rows >= top) & ~legs}


def try_on_mask(parts: Mapping[str, Mask], categories: Sequence[str]) -> Mask:
    """`parts` has the person's garments by category, and the parts of `BODY`."""
    person, slots = np.logical_or.reduce([*parts.values()]), [stand_in(slot_of(each), parts) for each in categories]
    margin = round(_MARGIN * person.any(axis=1).sum())

    def union(*names: str) -> Mask:
        return np.logical_or.reduce([np.zeros_like(person), *(parts[name] for name in names if name in parts)])

    def grown(mask: Mask) -> Mask:
        return ndimage.maximum_filter(mask, 2 * margin + 1)

    replaced = {name for slot in slots for name in _REPLACES.get(slot, (slot,))}
    staying, whole = union(*(parts.keys() - replaced - {*BODY})), np.zeros_like(person)
    for slot in slots:
        old = union(*_REPLACES.get(slot, (slot,)))
        room = grown(_part_of_box(old | union(*_LIMBS.get(slot, ()))))
        if slot in _BY_HEAD:
            room |= _part_of_box(union(FACE, HAIR, HAT), _BY_HEAD[slot])
        elif slot in _BY_PERSON and not old.any():
            room = _part_of_box(person, _BY_PERSON[slot])
        if slot == OUTERWEAR:  # it goes over whatever is on the torso
            room |= grown(_part_of_box(union(DRESS), (0, 0, 1, 0.6)))
            room &= ~union(HAIR, *{*_WORN_OVER} - replaced)
        elif slot not in _WORN_OVER:  # it may reach a little over its neighbours, as a longer top does
            room &= ~(union(HAIR, *{*_WORN_OVER} - replaced) | (staying & ~grown(old)))
        if not (room := room if slot in (HAT, SUNGLASSES) else room & ~union(FACE)).any():
            raise UnreadableImage(f"the photo does not show where to put the {slot}; give a mask of that area")
        whole |= room
    return whole
