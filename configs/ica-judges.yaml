# eegbench rank-ica configs/ica-judges.yaml
# How well each measure, and the rule that recommends, knows which decomposition finds the most
# true sources. docs/reference/ranking.md says on which other subjects the rule was set.
title: The judges of decompositions, against the truth
seed: 2718
simulated:
  kind: mixed
  subjects: 4
  also:
    - {kind: mixed, subjects: 3, channels: 32, samples: 22000}
    - {kind: rhythms, subjects: 5}
    - {kind: rhythms, subjects: 3, channels: 32, samples: 22000}
    - {kind: spikes, subjects: 5}
    - {kind: spikes, subjects: 3, channels: 32, samples: 22000}
    - {kind: mixed, subjects: 1, channels: 71, samples: 102000, sfreq: 250}
    - {kind: mixed, subjects: 15}
    - {kind: mixed, subjects: 9, channels: 32, samples: 22000}
    - {kind: rhythms, subjects: 15}
    - {kind: rhythms, subjects: 9, channels: 32, samples: 22000}
    - {kind: spikes, subjects: 15}
    - {kind: spikes, subjects: 9, channels: 32, samples: 22000}

# Every family, the methods that labs run most, and our own.
methods: [
  infomax, fastica, jade, shibbs, sobi, sobiro, sons, jade-td, evd, evd24, fobi, amuse, icams,
  extended-infomax, picard, amica, ica-auto, pca, promax, sphering,
]
repeats: 1
