"""Delorme et al. (2007): which decompositions of EEG give near-dipolar components."""
