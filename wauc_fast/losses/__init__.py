"""The torch losses. A step reads nothing on the host, and no shape depends on the data."""
