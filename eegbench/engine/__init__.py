"""Cached, isolated, parallel execution of steps. Knows no EEG."""
