"""Slow, obvious versions in float64 and Python loops. They share no code with jaxdet."""
