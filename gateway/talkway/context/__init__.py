"""What a model is shown. Pure: nothing here reads, writes or changes a log.

    records ──groups──> groups ──layout──> what stays ──building──> input and account
                                               └───────planning───> what to compact

`reach` says how far back the records must go, and `summarizing` words a summariser's requests.
"""
