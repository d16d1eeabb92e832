"""Networks that read pictures and text. None of them knows a domain."""
