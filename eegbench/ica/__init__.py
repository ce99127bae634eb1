"""Decompositions, their measures and labels, cleaning, and exchange with MNE and EEGLAB."""

# The names of the matrices that Delorme et al. (2007) published, in the order of their Table I.
PUBLISHED_FILES = {
    "extended-infomax": "02_runica",
    "pearson": "24_pearson_ica",
    "infomax": "01_runica",
    "erica": "13_erica",
    "sons": "20_sons",
    "shibbs": "11_MatlabshibbsR",
    "fastica": "03_fastica",
    "jade": "08_jader",
    "tica": "12_tica",
    "jade-opt": "09_jadeop",
    "jade-td": "10_jade_td_p",
    "eea": "25_eeA",
    "icaml": "26_icaML",
    "fobi": "17_fobi",
    "sobiro": "23_acsobiro",
    "evd24": "19_evd24",
    "evd": "18_evd",
    "sobi": "21_sobi",
    "icams": "27_icaMS",
    "amuse": "16_amuse",
    "pca": "43_pca",
    "promax": "42_promax",
    "sphering": "44_sphere",
    "amica": "45_formica",
}
PAPER_METHODS = tuple(name for name in PUBLISHED_FILES if name != "amica")  # It came later.

# What a ranking compares unless it is told otherwise. docs/reference/decompositions.md says why
# `ica-auto` is not among them.
DEFAULT_METHODS = (*PAPER_METHODS, "picard", "picard-o", "amica")
