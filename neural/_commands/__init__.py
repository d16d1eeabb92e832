"""The commands `train` and `predict`, which the command line finds through entry points."""

from .predict import predict_command
from .train import train_command

__all__ = ["predict_command", "train_command"]
