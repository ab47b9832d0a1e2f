"""The split of estimated gaps into a part due to noise and the rest."""
