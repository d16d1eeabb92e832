"""The ways of inference, one in each file, and the table that names them."""
