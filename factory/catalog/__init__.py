"""What reads or mends an output: queries, comparisons, statistics, checks and removals."""
