"""The models' parameters, size rules and revisions. Nothing here imports PyTorch, so planning is instant."""
