"""What users give: manifests, pictures, tables and weights."""
