"""The figures of `factory results`. `accuracy.py` and `loss.py` say what each shows; the rest draw it."""
