"""What the tests and the benchmarks share: plain versions of the models, measures, servers and small studies."""
