"""Mask R-CNN with dropout, as in Blok and others, "Active learning with MaskAL reduces annotation effort"."""
