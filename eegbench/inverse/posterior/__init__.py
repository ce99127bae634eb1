"""The posterior of `dipole-auto`, over the number, places and extent of a few sources."""
