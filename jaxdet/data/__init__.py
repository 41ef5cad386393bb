"""Synthetic scenes, augmentation, and data sets read from files."""
