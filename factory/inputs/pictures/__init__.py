"""Pictures: decoding files, and preparing the frame that a model analyzes."""
