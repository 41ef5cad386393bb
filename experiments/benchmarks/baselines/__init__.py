"""PyTorch versions of jobs that no maintained library offers, written to be fast."""
