"""Finds the files that a catalogue or a feed names, on the disk or behind a link."""

import re
from dataclasses import dataclass
from pathlib import Path

from bootcomp_models.text.prompts import well_formed
from bootcomp_pipeline.project.locations import download_path, location_of
from bootcomp_pipeline.sources.folders import Folder
from bootcomp_pipeline.sources.listing import Found


def is_link(text: str) -> bool:
    return text[:8].lower().startswith(("http://", "https://"))


@dataclass(frozen=True)
class NamedFiles:
    folder: Folder  # the table's
    project: Path

    def find(self, typed: str, *, stay_inside: bool = False) -> Found | str:
        """The file, or what is wrong with its name. Someone else's feed must `stay_inside` its folder."""
        if is_link(typed):
            return Found(location_of(download_path(self.project, link := well_formed(typed))), link)
        if re.match(r"(?i)[a-z][a-z0-9+.-]+://", typed):
            return "is a link, but only http and https links are followed"
        if stay_inside and (typed.startswith(("/", "\\")) or ".." in re.split(r"[/\\]", typed)):
            return "is neither an http or https link nor a path inside the feed's folder"
        if path := self.folder.resolve(typed):
            return Found(location_of(path))
        if re.match(r"(?i)[a-z]:[\\/]|\\\\", typed):
            return "is not on this machine; give a path relative to the catalogue"
        return "does not exist"
