"""Matchers: each is `matcher(candidates, truth) -> Assignment`."""
