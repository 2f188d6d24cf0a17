"""One training loop, and the two objectives that it serves."""

RENDEZVOUS_VARIABLE = "BOOTCOMP_RENDEZVOUS"  # a file for the ranks to meet through, in place of a port
