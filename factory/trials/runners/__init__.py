"""Experiments that run: a page for jsPsych, or a script for PsychoPy."""
