"""People's answers: one reader, their scoring, summaries, fits and figures."""
