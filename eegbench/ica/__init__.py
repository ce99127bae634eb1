"""Decompositions, their measures and labels, cleaning, and exchange with MNE and EEGLAB."""

# Table I of Delorme et al. (2007), in its order.
PAPER_METHODS = (
    "extended-infomax",
    "pearson",
    "infomax",
    "erica",
    "sons",
    "shibbs",
    "fastica",
    "jade",
    "tica",
    "jade-opt",
    "jade-td",
    "eea",
    "icaml",
    "fobi",
    "sobiro",
    "evd24",
    "evd",
    "sobi",
    "icams",
    "amuse",
    "pca",
    "promax",
    "sphering",
)

# What a ranking compares unless it is told otherwise.
DEFAULT_METHODS = (*PAPER_METHODS, "picard", "picard-o", "amica", "ica-auto")
