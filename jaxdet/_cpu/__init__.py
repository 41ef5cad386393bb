"""Kernels that exist only to suit XLA's CPU compiler.

Each kernel stands beside the plain JAX that it replaces, which is what accelerators run and what tests compare it with.
Its docstring says what it buys, and it stays only while that is 1.3 times or more. A kernel schedules: it holds no
second copy of a loss's formula.
"""
