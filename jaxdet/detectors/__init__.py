"""One detector family a file: its loss and its decoding, and no network. Each file uses public names alone."""
