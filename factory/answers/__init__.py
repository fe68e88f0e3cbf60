"""People's answers, from their files to the numbers and figures of a paper.

`results.py` and `screening.py` are the two commands. Both send the answers through the first three folders, and
`results.py` goes on through the others:

    reading/     finds the trials in each file; `reading/layouts/` has a file for each program that writes answers
    scoring/     scores typed answers against accepted names, and lists the doubtful ones for a person
    merging/     counts each trial once, however many files have it
    summaries/   proportions correct and their intervals
    fits/        the models that `--fit` names
    figures/     draws the summaries and the fits

`records.py` has the trials and sessions that pass between them.
"""
