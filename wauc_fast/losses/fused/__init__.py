"""The Triton backend. Only the modules that hold kernels import Triton, and only when used."""
