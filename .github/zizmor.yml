rules:
  unpinned-uses:
    config:
      policies:
        # A placeholder in the workflows that customers copy.
        OWNER/checkpost: ref-pin
        "*": hash-pin
