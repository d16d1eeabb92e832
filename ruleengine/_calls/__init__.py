"""From a call's arguments to its questions and their answers, with no tensor."""
