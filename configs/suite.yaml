# Every built-in method on the standard suite, from its stored scores.
#   eegbench invert configs/suite.yaml
suite: standard

# These run again, so that the page has their maps for its example.
methods: [flex-champagne, mxne, eloreta, dipole-auto]
