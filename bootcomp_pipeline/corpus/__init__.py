"""From the sources' listings to one corpus, in which every file is accounted for."""
