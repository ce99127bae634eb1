"""Vega-Hernández et al. (2008): its tables, figures and claims, from a run's stored results."""
