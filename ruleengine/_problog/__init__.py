"""ProbLog and DeepProbLog files to the text of ground rules."""
