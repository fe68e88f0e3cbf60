"""The files that describe a picked set, and how later commands read the set back."""
