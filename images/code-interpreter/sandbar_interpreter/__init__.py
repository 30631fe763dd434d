"""Serves the API of E2B's code interpreter inside a sandbox, over Jupyter kernels."""
