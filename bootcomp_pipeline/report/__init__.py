"""The evaluation report: its measurements, and the page that shows them."""
