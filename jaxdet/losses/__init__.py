"""Elementwise losses, and the steps that all detector losses share."""
