"""What a run shows of itself: `report.html` and the plots."""
