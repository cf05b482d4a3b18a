"""Results as people read them: the closing summary, plots and the HTML page."""
