"""Calls that PyTorch must know of, because it is recording, tracing or transforming them.

Nothing here is imported before a tensor has been passed, and a plain call needs only `hooks`.
"""
