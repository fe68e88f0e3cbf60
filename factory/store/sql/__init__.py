"""DuckDB over a store's Parquet files."""
