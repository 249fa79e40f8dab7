"""Views of a trained model: the HTML report in `report.py`, and the figures in `plots.py`."""
