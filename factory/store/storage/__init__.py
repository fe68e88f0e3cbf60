"""A folder or an S3 bucket, behind one interface."""
