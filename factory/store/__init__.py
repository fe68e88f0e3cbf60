"""Where results live: a folder or S3, the journal, and the catalog."""
