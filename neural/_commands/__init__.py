"""The commands on runs, which the command line finds through entry points."""

from .evaluate import evaluate_command
from .predict import predict_command
from .train import train_command

__all__ = ["evaluate_command", "predict_command", "train_command"]
