"""The methods text of a picked set. Every sentence is written from its rows and from its files."""
