# The standard suite. Its stored scores hold for these cases alone, so any change makes a new
# version. Each scenario's settings are laid over the shared ones, and are those of `simulate`.
version: 1
tuning: {cases: 3, settings: 4}  # the cases are those of each scenario

shared:
  head: {model: bem, spacing_mm: 10, cerebellum: false, bem_vertices: 800}
  montage: biosemi64
  sources: {cases: 18, extent_mm: [0, 8], strength: [0.6, 1]}
  time: {samples: 40, sfreq: 125, correlation: 0.3, baseline: 200}
  noise: brain
  snr: [3, 10]
  mismatch: {skull_factor: [0.5, 4], crime_pairs: 0}

scenarios:
  patches:
    about: One to three Gaussian patches on the cortex
    head: &cortex {model: cortex, bem_vertices: 800}
    sources: {n_sources: [1, 3], extent_mm: [5, 12]}
  points:
    about: Two to four points
    sources: {n_sources: [2, 4], extent_mm: 0}
  strips:
    about: One or two flat strips on the cortex, 40 to 70 mm long
    head: *cortex
    sources: {kind: strip, n_sources: [1, 2], extent_mm: [20, 35], separation_mm: 70}
  bilateral:
    about: Synchronous sources on both sides
    sources: {n_sources: 2, mirrored: true}
    time: {correlation: 0.95}
  deep:
    about: Two deep correlated sources on 19 channels
    montage: null
    sources: {n_sources: 2, depth_mm: [30, 100]}
    time: {correlation: 0.7}
  noisy:
    about: One source in the brain's noise, at an SNR of 1 to 4
    snr: [1, 4]
  dense:
    about: Three correlated patches on 128 channels
    montage: biosemi128
    sources: {n_sources: 3, extent_mm: [6, 14]}
    time: {correlation: 0.7}
  instant:
    about: Two or three sources at one instant
    sources: {n_sources: [2, 3]}
    time: null
    noise: white
    snr: [5, 20]
  rhythm:
    about: A rhythm that weakens at one or two places, beside a steady one
    sources: {n_sources: [1, 2]}
    time: null
    rhythm: true
    snr: [0.5, 2]
