"""The forward pass of each network that only stored runs hold. Nothing here can be trained."""
