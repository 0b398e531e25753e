"""What the other folders share. Nothing here knows about costs."""
