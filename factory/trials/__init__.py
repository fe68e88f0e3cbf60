"""Turns a picked set into trials, and into an experiment that shows them."""
