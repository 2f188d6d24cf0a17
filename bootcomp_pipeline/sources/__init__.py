"""Lists what a source holds, without opening its pictures. Sources are only ever read."""
