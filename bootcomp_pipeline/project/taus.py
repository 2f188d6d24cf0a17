"""Tau, the filter's threshold, and the partition keys made of it: `0.4`, `0.4+n5000+seed1`, `1+segmented`."""

import re
from dataclasses import dataclass
from typing import Any

from bootcomp_models.errors import BootCompError

PARTITIONS = "tau"
NO_FILTERING = 1.0

_PLUS = re.compile(r"(?<![\d.]e)\+")  # not that of an exponent
_VARIANT = re.compile(r"(?P<segmented>segmented)|n(?P<photos>0*[1-9]\d{0,11})|seed(?P<seed>\d{1,12})", re.ASCII)


@dataclass(frozen=True)
class Arm:
    """A tau, and the ways in which an ablation varies the training on its set."""

    tau: float
    segmented: bool = False  # cut-outs in place of generated product views (Table 2)
    photos: int | None = None  # only this many of the kept photos (Table 3)
    seed: int | None = None  # of the training, and of the choice of those photos

    @classmethod
    def of(cls, text: str | float) -> Arm:
        number, *variants = (part.strip() for part in _PLUS.split(str(text).lower().strip().removeprefix("+")))
        try:
            tau = float(number)
        except ValueError:
            tau = float("nan")
        if not 0 < tau <= NO_FILTERING:
            raise BootCompError(f"Tau must be a number above 0 and at most 1, such as 0.4, not '{text}'.")
        fields: dict[str, Any] = {}
        for variant in variants:
            if not (found := _VARIANT.fullmatch(variant)) or (name := str(found.lastgroup)) in fields:
                raise BootCompError(
                    f"'{text}' is not a tau. After the number may come, once each, +segmented, +nPHOTOS and +seedN."
                )
            fields[name] = name == "segmented" or int(found[name])
        return cls(tau, **fields)

    @property
    def key(self) -> str:
        """The shortest spelling, so that 0.40 and 0.4 are one tau."""
        variants = {
            "segmented": self.segmented,
            f"n{self.photos}": self.photos,
            f"seed{self.seed}": self.seed is not None,
        }
        return "+".join([repr(self.tau).removesuffix(".0"), *filter(variants.get, variants)])

    @property
    def is_ablation(self) -> bool:
        return self != Arm(self.tau)


def tau_key(text: str | float) -> str:
    return Arm.of(text).key
