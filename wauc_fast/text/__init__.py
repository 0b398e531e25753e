"""What a cell's text means. The commands and a saved model read it with the same code."""
