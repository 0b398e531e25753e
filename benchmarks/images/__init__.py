"""The image experiments of the WAUC paper."""
