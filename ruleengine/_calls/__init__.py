"""Turns a call's arguments into one `Call` and its questions, and prepares those."""
