"""The logs of an output, the tables that they make up, and the catalog that is published from them."""
