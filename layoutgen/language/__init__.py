"""Model English: inflection, numerals, function words, phrases and the noun vocabulary."""
