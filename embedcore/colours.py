"""The colours of every plot and report."""

INK, FAINT = "#1d2433", "#667085"
GREY = "#d5d9e0"
SIMILARITY_COLOURS = ("#dfe3ea", "#fbd072", "#f0802e", "#c92f4b", "#5c1668")
PALETTE = (
    *("#2f6fd0", "#e8801a", "#1f9e6e", "#d6404e", "#8a5cd0", "#8c5a3c"),
    *("#e374bd", "#22b5cf", "#a9b321", "#24365c", "#f2c230", "#86cf8f"),
)
