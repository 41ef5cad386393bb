"""The step before parsing: what is there, in which format and splits, with which pictures, and what is left over.

A `Survey` lists the files once. Each format's `Layout` says how strong its evidence is, arranges the files into splits,
and hands them to its parser. To add a format, write a parser and a layout, and list the layout in `choice.py`.
"""
